_target_: banditlab.estimators.SNDR
