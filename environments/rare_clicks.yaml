_target_: banditlab.environments.Logistic
offset: -5.8
