rounds: 4
replications: 4
seed: 0
batch: 1
delay: 0
warm_start: 0
n_jobs: null
log: false
environments:
  _target_: banditlab.environments.Linear
  availability: 1.0
  visits: 1
  taste: 1.0
  noise: 0.5
  actions: 10
  features: 10
  relevant: null
policies:
  linucb:
    _target_: banditlab.policies.LinUCB
    label: null
    floor: 0.0
    penalty: 1.0
    intercept: true
    shared: false
    interactions: true
    window: null
    alpha: 1.0
