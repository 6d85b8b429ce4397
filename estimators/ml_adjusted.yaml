_target_: banditlab.effects.MLAdjusted
