_target_: banditlab.policies.BetaThompson
