_target_: banditlab.estimators.BalancedIPS
