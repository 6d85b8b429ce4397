_target_: banditlab.policies.BalancedThompson
