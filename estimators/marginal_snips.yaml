_target_: banditlab.estimators.MarginalSNIPS
