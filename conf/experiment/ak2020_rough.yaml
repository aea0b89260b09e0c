# @package _global_
# As ak2020, with |m''| = 6, where a bound of 2 is too small.
defaults: [ak2020, _self_]
regression: {params: {M: 6}}
baseline: aware_6
published:
  source: Armstrong and Kolesár (2020), Quantitative Economics 11(1)
  replications: 50000
  values:
    aware_2:
      {centre_bias: [0.065], mean_se: [0.043], h: [0.36], coverage: [0.752], relative_length: [0.80]}
    aware_6:
      {centre_bias: [0.028], mean_se: [0.053], h: [0.23], coverage: [0.947], relative_length: [1.00]}
    aware_thumb:
      {centre_bias: [0.010], mean_se: [0.069], h: [0.14], coverage: [0.963], relative_length: [1.30]}
    robust_2:
      {centre_bias: [0.002], mean_se: [0.061], h: [0.36], coverage: [0.945], relative_length: [1.01]}
    robust_6:
      {centre_bias: [0.000], mean_se: [0.075], h: [0.23], coverage: [0.942], relative_length: [1.26]}
    robust_thumb:
      {centre_bias: [0.000], mean_se: [0.097], h: [0.14], coverage: [0.934], relative_length: [1.63]}
