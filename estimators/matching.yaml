_target_: banditlab.effects.Matching
