_target_: banditlab.effects.SyntheticControl
