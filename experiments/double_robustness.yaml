question: Which estimators survive a wrong reward model, wrong propensities, or both?
command: study
environments: linear
environments.actions: 5
environments.features: 5
logger: epsilon_greedy
logger.epsilon: 0.5
logger_training: 20
target: linucb
estimators: [ips, dm, dr]
rows: [500, 2000, 8000]
sweep:
  reward_model: [ridge, action_means]
  propensities: [logged, marginal]
