_target_: banditlab.estimators.CascadeDR
