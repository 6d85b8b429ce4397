_target_: banditlab.environments.Classification
