_target_: banditlab.effects.Pricing
