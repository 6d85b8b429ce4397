_target_: banditlab.effects.Stratification
