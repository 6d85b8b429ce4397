_target_: banditlab.effects.Naive
