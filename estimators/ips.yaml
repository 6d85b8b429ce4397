_target_: banditlab.estimators.IPS
