_target_: banditlab.policies.BalancedLinUCB
