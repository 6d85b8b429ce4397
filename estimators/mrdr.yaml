_target_: banditlab.estimators.MRDR
