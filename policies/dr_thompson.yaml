_target_: banditlab.policies.DRThompson
