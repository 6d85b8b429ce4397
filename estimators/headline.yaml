_target_: banditlab.estimators.Headline
