_target_: banditlab.effects.PartiallyLinear
