_target_: banditlab.effects.SplitDoor
