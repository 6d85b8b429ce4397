_target_: banditlab.environments.Logistic
