_target_: banditlab.policies.LinUCB
window: 500
