_target_: banditlab.environments.Linear
