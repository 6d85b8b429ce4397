_target_: banditlab.estimators.KernelIPS
