# For: study
_target_: banditlab.environments.Slates
