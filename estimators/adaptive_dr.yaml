_target_: banditlab.estimators.AdaptiveDR
