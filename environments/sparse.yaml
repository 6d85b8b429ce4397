_target_: banditlab.environments.Linear
actions: 3
features: 100
relevant: 5
