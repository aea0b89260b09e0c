# @package _global_
# Calonico, Cattaneo and Titiunik (2014), Model 1: intervals for a jump, at the optimal h and b.
design: {density: "(1 + x)*(1 - x)^3", support: [-1, 1]}
regression:
  formula: >-
    where(x < 0, 0.48 + 1.27*x + 7.18*x^2 + 20.21*x^3 + 21.54*x^4 + 7.33*x^5,
    0.52 + 0.84*x - 3*x^2 + 7.99*x^3 - 9.01*x^4 + 3.56*x^5)
noise: {sd: 0.1295}
estimand: jump
x: 0
kernel: triangular
estimators:
  - {name: conventional, degree: 1, interval: conventional}
  - {name: robust, degree: 1, interval: robust, b: 0.25112}
  - {name: robust_at_h, degree: 1, interval: robust}
n: 500
h: 0.16553
replications: 20000
published:
  source: Calonico, Cattaneo and Titiunik (2014), Econometrica 82(6)
  replications: 5000
  values:
    conventional: {coverage: [0.920], length: [0.223]}
    robust: {coverage: [0.930], length: [0.270]}
    robust_at_h: {coverage: [0.924], length: [0.332]}
