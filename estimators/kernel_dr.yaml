_target_: banditlab.estimators.KernelDR
