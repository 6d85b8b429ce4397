_target_: banditlab.policies.EpsilonGreedy
epsilon: 1.0
decay: 0.5
