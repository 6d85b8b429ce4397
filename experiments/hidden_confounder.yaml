question: Which estimators survive a logger that saw something that its log lacks?
command: study
environments: confounded
logger: epsilon_greedy
logger.epsilon: 0.3
target: linucb
estimators: [ips, dm, dr]
rows: [500, 2000, 8000]
