question: How long should a policy remember, when the world changes slowly or at a stroke?
command: simulate
policies: [linucb, window_linucb]
environments: drifting
sweep:
  environments.abrupt: [false, true]
  policies.window_linucb.window: [100, 300, 1000, 3000]
