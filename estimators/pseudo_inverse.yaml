_target_: banditlab.estimators.PseudoInverse
