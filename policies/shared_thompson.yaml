_target_: banditlab.policies.Thompson
shared: true
