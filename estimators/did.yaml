_target_: banditlab.effects.DiD
