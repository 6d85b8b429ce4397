_target_: banditlab.environments.ActionFeatures
