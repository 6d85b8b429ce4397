question: With few action features and noisy rewards, does DR Thompson beat plain Thompson?
command: simulate
environments: action_features
environments.noise: 1.0
environments.correlation: 0.5
rounds: 2000
replications: 50
policies: [shared_linucb, shared_thompson, dr_lasso, dr_thompson]
# The best settings on other draws, from benchmarks/tuning.py.
policies.shared_linucb.alpha: 0.3
policies.shared_linucb.penalty: 10
policies.shared_thompson.alpha: 0.01
policies.shared_thompson.penalty: 10
policies.dr_lasso.penalty: 0.1
policies.dr_lasso.exploration: 1
policies.dr_thompson.alpha: 1
policies.dr_thompson.penalty: 0.01
