# For: continuous, study
_target_: banditlab.estimators.KernelSNIPS
