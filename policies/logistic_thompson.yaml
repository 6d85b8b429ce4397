_target_: banditlab.policies.LogisticThompson
