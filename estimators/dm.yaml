_target_: banditlab.estimators.DM
