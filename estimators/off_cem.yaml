_target_: banditlab.estimators.OffCEM
