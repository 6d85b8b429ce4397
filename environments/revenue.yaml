_target_: banditlab.environments.Revenue
