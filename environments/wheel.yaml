_target_: banditlab.environments.Wheel
