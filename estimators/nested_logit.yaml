_target_: banditlab.effects.NestedLogit
