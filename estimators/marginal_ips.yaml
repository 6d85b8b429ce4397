_target_: banditlab.estimators.MarginalIPS
