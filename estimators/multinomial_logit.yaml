_target_: banditlab.effects.MultinomialLogit
