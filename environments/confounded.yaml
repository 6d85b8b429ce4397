_target_: banditlab.environments.Confounded
