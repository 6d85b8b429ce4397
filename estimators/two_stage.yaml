_target_: banditlab.effects.TwoStage
