# @package _global_
# Errors correlated along x make cross-validation undersmooth, and intervals undercover.
regression: sine
noise: {sd: 0.3}
estimators:
  - {name: fixed, degree: 1, interval: robust, h: [0.07, 0.1, 0.14]}
  - {name: cv, degree: 1, interval: robust, h: cv}
n: 400
x: {start: 0.15, stop: 0.85, count: 15}
replications: 1000
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      noise.ar1: 0,0.1,0.2
