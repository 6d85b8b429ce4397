log: prices.csv
action: null
reward: null
cost: null
propensity: null
context: null
user_id: null
row_weight: null
format: null
separator: null
decimal: null
encoding: null
bad_lines: null
reward_model:
  name: ridge
intervals: normal
level: 0.95
seed: 0
target_from: '5'
estimators:
  kernel_snips:
    _target_: banditlab.estimators.KernelSNIPS
    label: null
    bandwidth: 2.0
    kernel: epanechnikov
