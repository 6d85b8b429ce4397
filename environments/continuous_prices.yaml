# For: study
_target_: banditlab.environments.ContinuousPrices
