# @package _global_
# With clusters that share their x, only cluster-robust intervals come near their level.
regression: sine
noise: {sd: 0.3, clusters: {size: 10, correlation: 0.3, share_x: true}}
estimators:
  - {name: neighbours, degree: 1, interval: robust}
  - {name: hc1, degree: 1, interval: robust, residuals: hc1}
  - {name: clustered, degree: 1, interval: robust, residuals: cluster}
n: 5000
h: 0.2
x: [0.25, 0.5]
replications: 4000
