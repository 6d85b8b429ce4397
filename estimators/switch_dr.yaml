_target_: banditlab.estimators.SwitchDR
