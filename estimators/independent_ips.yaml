_target_: banditlab.estimators.IndependentIPS
