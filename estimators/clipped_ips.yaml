_target_: banditlab.estimators.ClippedIPS
