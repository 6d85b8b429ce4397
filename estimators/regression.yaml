_target_: banditlab.effects.Regression
