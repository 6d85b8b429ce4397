_target_: banditlab.policies.EXP3
