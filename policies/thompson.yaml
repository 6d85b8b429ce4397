_target_: banditlab.policies.Thompson
