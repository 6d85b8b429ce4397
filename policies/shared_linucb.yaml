_target_: banditlab.policies.LinUCB
shared: true
