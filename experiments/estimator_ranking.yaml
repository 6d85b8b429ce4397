question: Which estimator errs least over a hundred random problems?
command: study
problems: 100
replications: 60
seed: 1
