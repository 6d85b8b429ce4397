question: After a narrow warm start, does balancing help a model that is wrong?
command: simulate
environments: quadratic
warm_start: 50
rounds: 5000
replications: 100
policies: [linucb, balanced_linucb, thompson, balanced_thompson, dr_thompson]
# The best settings on other draws, from benchmarks/tuning.py.
policies.linucb.alpha: 10
policies.linucb.penalty: 100
policies.balanced_linucb.alpha: 10
policies.balanced_linucb.penalty: 100
policies.thompson.alpha: 0.3
policies.thompson.penalty: 1000
policies.balanced_thompson.alpha: 1
policies.balanced_thompson.penalty: 100
policies.dr_thompson.alpha: 0.01
policies.dr_thompson.penalty: 1000
