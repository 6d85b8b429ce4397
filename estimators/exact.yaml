_target_: banditlab.effects.Exact
