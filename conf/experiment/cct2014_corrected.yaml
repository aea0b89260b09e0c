# @package _global_
# As cct2014, with the bias taken off the estimate, but its noise left out of the standard error.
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
  - {name: corrected, degree: 1, corrected: true, interval: conventional, b: 0.25112}
  - {name: corrected_at_h, degree: 1, corrected: true, interval: conventional}
  - {name: mserd, degree: 1, corrected: true, interval: conventional, h: mserd}
  - {name: mserd_at_h, degree: 1, corrected: true, interval: conventional, h: mserd, b: h}
n: 500
h: 0.16553
replications: 20000
published:
  source: Calonico, Cattaneo and Titiunik (2014), Econometrica 82(6)
  replications: 5000
  values:
    corrected: {coverage: [0.874], length: [0.223]}
    corrected_at_h: {coverage: [0.797], length: [0.223]}
    mserd: {coverage: [0.861]}
    mserd_at_h: {coverage: [0.798]}
