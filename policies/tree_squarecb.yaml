_target_: banditlab.policies.SquareCB
regressor:
  _target_: sklearn.ensemble.ExtraTreesRegressor
  n_estimators: 20
  min_samples_leaf: 3
