_target_: banditlab.effects.CUPED
