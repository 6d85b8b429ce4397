_target_: banditlab.effects.Weighting
