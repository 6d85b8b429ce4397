"""Studies of estimators; stored runs and sweeps, their fingerprints and comparisons."""
