# @package _global_
# Armstrong and Kolesár (2020), Design 1 with |m''| = 2: bias-aware against robust intervals.
# The figures are those of Table 6 in the manuscript of August 2019.
design: {density: 1, support: [-1, 1]}
regression: {formula: "M/2*(x^2 - 2*max(abs(x) - 0.25, 0)^2)", params: {M: 2}}
noise: {sd: 0.5}
kernel: triangular
estimators:
  - {name: aware_2, degree: 1, interval: bias_aware, smoothness: 2}
  - {name: aware_6, degree: 1, interval: bias_aware, smoothness: 6}
  - {name: aware_thumb, degree: 1, interval: bias_aware, smoothness: rule_of_thumb}
  - {name: robust_2, degree: 1, interval: robust, smoothness: 2}
  - {name: robust_6, degree: 1, interval: robust, smoothness: 6}
  - {name: robust_thumb, degree: 1, interval: robust, smoothness: rule_of_thumb}
baseline: aware_2
n: 500
h: minimax
x: 0
measures: [centre_bias, relative_length]
replications: 10000
published:
  source: Armstrong and Kolesár (2020), Quantitative Economics 11(1)
  replications: 50000
  values:
    aware_2:
      {centre_bias: [0.021], mean_se: [0.043], h: [0.36], coverage: [0.949], relative_length: [1.00]}
    aware_6:
      {centre_bias: [0.009], mean_se: [0.054], h: [0.23], coverage: [0.966], relative_length: [1.25]}
    aware_thumb:
      {centre_bias: [0.008], mean_se: [0.056], h: [0.22], coverage: [0.956], relative_length: [1.29]}
    robust_2:
      {centre_bias: [0.001], mean_se: [0.061], h: [0.36], coverage: [0.945], relative_length: [1.27]}
    robust_6:
      {centre_bias: [0.000], mean_se: [0.076], h: [0.23], coverage: [0.942], relative_length: [1.58]}
    robust_thumb:
      {centre_bias: [0.000], mean_se: [0.078], h: [0.22], coverage: [0.939], relative_length: [1.64]}
