_target_: banditlab.effects.DoubleSelection
