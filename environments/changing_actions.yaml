_target_: banditlab.environments.Linear
availability: 0.5
