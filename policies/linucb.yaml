_target_: banditlab.policies.LinUCB
