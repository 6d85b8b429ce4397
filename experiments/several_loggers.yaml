question: How should the logs of a bold and a timid logger be combined?
command: study
environments: logistic
environments.actions: 5
environments.features: 5
loggers: [epsilon_greedy, uniform]
logger_training: 20
target: linucb
estimators: [ips, balanced_ips, variance_weighted_ips, dr, balanced_dr, variance_weighted_dr]
rows: [2000]
