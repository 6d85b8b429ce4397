_target_: banditlab.policies.KernelUCB
