# @package _global_
# Calonico, Cattaneo and Farrell (2018), Model 1: coverage of two intervals.
design: {density: 1, support: [-1, 1]}
regression: {formula: sin(4*x) + 2*exp(-64*x**2)}
noise: {sd: 1}
kernel: epanechnikov
estimators:
  - {name: conventional, degree: 1, interval: conventional, residuals: hc3}
  - {name: robust, degree: 1, interval: robust, residuals: hc3}
n: 500
h: {per_x: [0.478, 0.331, 0.115, 0.383, 0.478]}
x: [-2/3, -1/3, 0, 1/3, 2/3]
replications: 5000
published:
  source: Calonico, Cattaneo and Farrell (2018), JASA, supplement
  replications: 5000
  values:
    conventional:
      coverage: [0.561, 0.049, 0.527, 0.921, 0.588]
      length: [0.302, 0.357, 0.596, 0.318, 0.302]
    robust:
      coverage: [0.948, 0.931, 0.936, 0.914, 0.945]
      length: [0.422, 0.488, 0.826, 0.455, 0.423]
