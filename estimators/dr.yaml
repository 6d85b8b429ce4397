_target_: banditlab.estimators.DR
