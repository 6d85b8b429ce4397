policies: linucb
policies.linucb.alpha: 0.1,1
rounds: '4'
replications: '4'
