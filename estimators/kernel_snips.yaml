_target_: banditlab.estimators.KernelSNIPS
