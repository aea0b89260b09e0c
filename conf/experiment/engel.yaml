# @package _global_
# Which fit and which h suit data like Engel's, of food expenditure against income?
data: {file: engel.csv, x: income, y: foodexp}
estimators:
  - local_constant
  - local_linear
  - {name: cv, degree: 1, h: cv}
  - {name: rule_of_thumb, degree: 1, h: rule_of_thumb}
baseline: local_linear
replications: 2000
