_target_: banditlab.environments.Logistic
visits: 20
