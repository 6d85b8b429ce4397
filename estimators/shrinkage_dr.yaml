_target_: banditlab.estimators.ShrinkageDR
