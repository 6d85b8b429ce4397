_target_: banditlab.environments.Clustered
