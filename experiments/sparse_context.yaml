question: With 5 relevant features among 100, does the Lasso bandit beat ridge regression?
command: simulate
environments: sparse
rounds: 2000
replications: 50
policies: [linucb, thompson, lasso_bandit]
# The best settings on other draws, from benchmarks/tuning.py.
policies.linucb.alpha: 0.01
policies.linucb.penalty: 10
policies.thompson.alpha: 0.01
policies.thompson.penalty: 100
policies.lasso_bandit.penalty: 0.5
policies.lasso_bandit.forced: 1
policies.lasso_bandit.margin: 20
