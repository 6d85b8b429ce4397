_target_: banditlab.policies.Softmax
