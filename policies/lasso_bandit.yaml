_target_: banditlab.policies.LassoBandit
