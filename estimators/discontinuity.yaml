_target_: banditlab.effects.Discontinuity
