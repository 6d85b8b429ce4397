question: With as many action features as rounds, does DR Lasso overtake LinUCB?
command: simulate
environments: sparse_actions
environments.action_features: 1000
rounds: 1000
replications: 20
policies: [shared_linucb, dr_lasso]
# The settings of sparse_actions, which are DR Lasso's defaults.
policies.shared_linucb.alpha: 0.01
policies.shared_linucb.penalty: 0.1
