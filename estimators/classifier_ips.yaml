_target_: banditlab.estimators.ClassifierIPS
