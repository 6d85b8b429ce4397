_target_: banditlab.estimators.PlainAverage
