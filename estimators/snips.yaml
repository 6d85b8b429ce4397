_target_: banditlab.estimators.SNIPS
