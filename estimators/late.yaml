_target_: banditlab.effects.LATE
