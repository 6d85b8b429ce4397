_target_: banditlab.policies.BootstrapThompson
