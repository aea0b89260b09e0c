data:
  file: grants.csv
  x: score
  y: outcome
  breaks: [60.0]
  design: observed
kernel: triangular
estimators:
- {name: value, degree: 1}
- name: fixed
  degree: 1
  estimand: jump
  h:
  - 20
  - {left: 15, right: 25}
  interval: conventional
- {name: chosen, degree: 1, estimand: jump, h: msetwo, interval: robust}
baseline: value
n: 240
h: [15, 25]
x: [50, 60]
null_value: 0
seed: 1
replications: 200
