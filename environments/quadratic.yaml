_target_: banditlab.environments.Quadratic
