_target_: banditlab.effects.LassoIV
