_target_: banditlab.environments.Drifting
abrupt: true
