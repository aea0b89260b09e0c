design:
  density: 1 + tilt*x
  support: [0.0, 1.0]
  params: {tilt: 1.0}
  sampling: random
regression: {formula: x**2}
noise:
  density: exp(-x**2/2)
  support: [-.inf, .inf]
  sd: 0.1
kernel: uniform
estimators:
- {name: local_constant}
- {name: local_linear, degree: 1, interval: robust}
baseline: local_constant
n: [40, 80]
h: n**(-1/3)
x: [0.2, 0.5, 0.7, 1]
seed: 1
replications: 200
