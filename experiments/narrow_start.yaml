question: After a narrow warm start, does balancing help a model that is right?
command: simulate
environments: quadratic
environments.squares: true
warm_start: 50
rounds: 5000
replications: 100
policies: [linucb, balanced_linucb, thompson, balanced_thompson, dr_thompson]
# The best settings on other draws, from benchmarks/tuning.py.
policies.linucb.alpha: 0.1
policies.linucb.penalty: 0.01
policies.balanced_linucb.alpha: 0.3
policies.balanced_linucb.penalty: 0.1
policies.thompson.alpha: 0.1
policies.thompson.penalty: 0.001
policies.balanced_thompson.alpha: 0.1
policies.balanced_thompson.penalty: 0.01
policies.dr_thompson.alpha: 0.3
policies.dr_thompson.penalty: 0.001
