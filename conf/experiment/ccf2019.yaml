# @package _global_
# Calonico, Cattaneo and Farrell (2019), Tables 2 and 5, at the printed bandwidths.
regression: sine_bump
noise: {sd: 1}
kernel: epanechnikov
estimators:
  - {name: level, degree: 1, interval: robust}
  - name: slope
    degree: 1
    derivative: 1
    interval: robust
    h: {per_x: [0.228, 0.405, 0.147, 0.182, 0.317]}
n: 500
h: {per_x: [0.347, 0.253, 0.175, 0.270, 0.491]}
x: [0, 0.25, 0.5, 0.75, 1]
replications: 5000
published:
  source: Calonico, Cattaneo and Farrell (2019), Journal of Statistical Software 91(8)
  replications: 5000
  values:
    level:
      abs_bias: [0.164, 0.116, 0.178, 0.095, 0.238]
      variance: [0.026, 0.005, 0.007, 0.005, 0.020]
      mse: [0.053, 0.018, 0.039, 0.014, 0.076]
      coverage: [0.938, 0.942, 0.941, 0.938, 0.937]
      length: [0.928, 0.389, 0.468, 0.380, 0.783]
    slope:
      abs_bias: [1.729, 1.670, 0.018, 0.419, 1.917]
      variance: [2.921, 0.114, 1.432, 0.728, 1.072]
      mse: [5.911, 2.903, 1.433, 0.904, 4.746]
      coverage: [0.937, 0.031, 0.947, 0.920, 0.942]
      length: [25.367, 1.570, 4.597, 3.329, 15.462]
