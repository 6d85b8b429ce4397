question: Which estimators recover a classifier's accuracy from bandit feedback on a labelled table?
command: study
environments: classification
logger: epsilon_greedy
logger.epsilon: 0.3
logger_training: 100
target: linucb
estimators: [headline, ips, snips, dm, dr, switch_dr, shrinkage_dr]
rows: [500, 2000]
replications: 100
