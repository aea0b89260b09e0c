design:
  density: 1+5000*(abs(x-0.5)<1e-4)
  support: [0.0, 1.0]
  sampling: random
regression: {formula: x**2}
noise:
  density: exp(-x**2/2)
  support: [-.inf, .inf]
  sd: 0.1
kernel: epanechnikov
estimators:
- {name: local_constant}
baseline: local_constant
n: 10
h: 0.5
x: 0.5
seed: 1
replications: 3
