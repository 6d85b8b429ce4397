_target_: banditlab.policies.EpsilonGreedy
