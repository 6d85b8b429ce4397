question: How well do kernel estimators value a personalised price?
command: study
environments: pricing
rows: [1000, 10000]
