_target_: banditlab.environments.Nonlinear
