_target_: banditlab.environments.Drifting
