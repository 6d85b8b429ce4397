_target_: banditlab.policies.Uniform
