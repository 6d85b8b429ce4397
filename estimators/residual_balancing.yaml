_target_: banditlab.effects.ResidualBalancing
