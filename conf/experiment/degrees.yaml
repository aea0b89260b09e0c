# @package _global_
# Degrees 0 to 3: an odd degree removes a bias term at no cost in interior variance.
design: tilt
regression: sine
noise: {sd: 0.3}
estimators: [local_constant, local_linear, local_quadratic, local_cubic]
n: 1000
h: {start: 0.04, stop: 0.32, count: 7, scale: log}
x: [0, 0.35]
focus: {x: 0.35}
