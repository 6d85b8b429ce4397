question: Which slate estimators survive when the items of a slate compete?
command: study
environments: slates
rows: [2000]
sweep:
  environments.interaction: [none, above, all]
