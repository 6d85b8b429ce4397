_target_: banditlab.estimators.SubgaussianIPS
