_target_: banditlab.environments.ActionFeatures
action_features: 100
relevant: 5
correlation: 0.7
noise: 0.05
