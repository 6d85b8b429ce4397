_target_: banditlab.policies.SquareCB
