_target_: banditlab.estimators.ClippedDR
