_target_: banditlab.policies.DRLasso
