_target_: banditlab.estimators.AdaptiveDR
stabilise: false
