_target_: banditlab.effects.AIPW
