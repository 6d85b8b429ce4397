_target_: banditlab.estimators.BalancedDR
