_target_: banditlab.environments.Slates
