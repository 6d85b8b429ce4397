question: How well do kernel estimators value a personalised price?
command: study
environments: continuous_prices
rows: [1000, 10000]
