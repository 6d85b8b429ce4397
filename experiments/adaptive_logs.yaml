question: How wrong is an action's plain average when a bandit collected the data, and what repairs it?
command: study
environments: logistic
environments.actions: 3
environments.features: 1
environments.signal: 0
logger: beta_thompson
logger.floor: 0.005
adaptive: true
target: ucb1
estimators: [plain_average, ips, dr, past_only_dr, adaptive_dr, headline]
rows: [500]
replications: 1000
