question: After a narrow warm start, does balancing help policies that nobody has tuned?
command: simulate
environments: quadratic
warm_start: 50
rounds: 5000
replications: 100
policies: [linucb, balanced_linucb, thompson, balanced_thompson, dr_thompson]
sweep:
  environments.squares: [true, false]
