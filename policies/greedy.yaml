_target_: banditlab.policies.Greedy
