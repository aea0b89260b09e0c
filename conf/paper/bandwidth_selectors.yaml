# Five ways to choose h, compared as a methods paper would. It has a manuscript.
title: Choosing the bandwidth of a local linear fit

studies:
  main:
    estimators:
      - {name: cv, degree: 1, h: cv}
      - {name: gcv, degree: 1, h: gcv}
      - {name: aicc, degree: 1, h: aicc}
      - {name: plugin, degree: 1, h: plugin}
      - {name: rule_of_thumb, degree: 1, h: rule_of_thumb}
      - {name: oracle, degree: 1, h: oracle}
    baseline: oracle
    n: [200, 800]
    x: {start: 0.05, stop: 0.95, count: 37}
    replications: 500
    sweep:
      model:
        sine: {regression: sine, noise.sd: 0.3}
        bump: {regression: sine_bump, noise.sd: 0.6}
        doppler: {regression: doppler, regression.params.shift: 0.3, noise.sd: 0.2}
  intervals:
    regression: sine_bump
    noise.sd: 0.6
    estimators:
      - {name: conventional, degree: 1, h: plugin, interval: conventional}
      - {name: robust, degree: 1, h: plugin, interval: robust}
    n: 400
    x: {start: 0.1, stop: 0.9, count: 17}
    replications: 2000

style: {font.family: serif, font.size: 8}

tables:
  accuracy:
    study: main
    values: [mise, mise_ratio, h]
    where: {estimator: [cv, gcv, aicc, plugin, rule_of_thumb]}
    panels: [model]
    rows: [estimator]
    columns: [n]
    scale: {mise: 1000}
    format: {mise: ".2f", mise_ratio: ".2f", h: ".3f"}
    bold: [mise]
    errors: caption
    labels: &names
      cv: CV
      gcv: GCV
      aicc: {tex: '$\mathrm{AIC}_c$'}
      plugin: Plug-in
      rule_of_thumb: Rule of thumb
      oracle: Oracle
      sine: Sine
      bump: Bump
      doppler: Doppler
      estimator: Selector
      mise_ratio: Ratio
      h: {tex: 'Mean $\hat{h}$'}
    caption: The MISE of each selector, its ratio to the oracle's on the same samples, and the mean bandwidth.
  coverage:
    study: intervals
    values: [coverage, length]
    where: {x: [0.1, 0.3, 0.5, 0.7, 0.9]}
    rows: [x]
    columns: [estimator]
    format: {coverage: ".1%", length: ".3f"}
    bold: [coverage]
    errors: below
    labels: &intervals {conventional: Conventional, robust: Robust}
    caption: Intervals of nominal level 95% at the plug-in bandwidth, for the bump with n = 400.

figures:
  ise:
    study: main
    kind: box
    y: ise
    where: {n: 800}
    panels: [model]
    labels: *names
    width: 4.75
    height: 2.1
  bandwidths:
    study: main
    kind: box
    y: h
    where: {n: 800}
    panels: [model]
    labels: *names
    ylabel: $\hat{h}$
    width: 4.75
    height: 2.1
  coverage:
    study: intervals
    kind: lines
    x: x
    y: coverage
    labels: *intervals
    width: 4.75
    height: 2.1
  zip:
    study: intervals
    kind: zip
    where: {x: 0.5}
    labels: *intervals
    width: 4.75
    height: 2.4

numbers:
  replications: {study: main, value: replications, where: {model: sine, n: 800, estimator: cv, x: 0.5}}
  sine-cv: {study: main, value: mise_ratio, where: {model: sine, n: 800, estimator: cv}, format: ".2f"}
  sine-plugin: {study: main, value: mise_ratio, where: {model: sine, n: 800, estimator: plugin}, format: ".2f"}
  doppler-cv: {study: main, value: mise_ratio, where: {model: doppler, n: 800, estimator: cv}, format: ".2f"}
  doppler-thumb: {study: main, value: mise_ratio, where: {model: doppler, n: 800, estimator: rule_of_thumb}, format: ".1f"}
  peak-conventional: {study: intervals, value: coverage, where: {x: 0.5, estimator: conventional}, format: ".1%"}
  peak-robust: {study: intervals, value: coverage, where: {x: 0.5, estimator: robust}, format: ".1%"}
