_target_: banditlab.policies.LogisticUCB
