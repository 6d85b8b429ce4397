question: With 5 relevant action features among 100, do doubly robust rewards help?
command: simulate
environments: sparse_actions
rounds: 1000
replications: 50
policies: [shared_linucb, shared_thompson, dr_lasso, dr_thompson]
# The best settings on other draws, from benchmarks/tuning.py.
policies.shared_linucb.alpha: 0.01
policies.shared_linucb.penalty: 0.1
policies.shared_thompson.alpha: 0.01
policies.shared_thompson.penalty: 1
policies.dr_lasso.penalty: 0.5
policies.dr_lasso.exploration: 1
policies.dr_thompson.alpha: 0.01
policies.dr_thompson.penalty: 0.1
