_target_: banditlab.estimators.StandardIPS
