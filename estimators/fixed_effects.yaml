_target_: banditlab.effects.FixedEffects
