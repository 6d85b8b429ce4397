_target_: banditlab.estimators.SubgaussianDR
