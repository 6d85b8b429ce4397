_target_: banditlab.effects.TieBreaker
