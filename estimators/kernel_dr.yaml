# For: continuous, study
_target_: banditlab.estimators.KernelDR
