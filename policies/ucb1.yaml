_target_: banditlab.policies.UCB1
