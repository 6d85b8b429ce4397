question: With 200 actions in five clusters, what is gained by weighing clusters, and at what risk?
command: study
environments: clustered
logger: uniform
target: greedy
estimators: [ips, dr, marginal_ips, off_cem]
rows: [2000]
replications: 100
sweep:
  environments.own_effect: [0, 1]
