# For: slates, study
_target_: banditlab.estimators.RewardInteractionIPS
