# A generator, a selector, an estimator and a loss of your own, beside loess and the oracle h.
generator: {_target_: sim.examples.contaminated, params: {share: 0.05}}
regression: {formula: "sin(3*x)"}   # With a generator, this gives only the truth.
n: 300
x: {start: 0.1, stop: 0.9, count: 17}
estimators:
  - {name: fixed, degree: 1, h: [0.1, 0.15, 0.2]}
  - {name: proposed, degree: 1, interval: robust, h: {_target_: sim.examples.scaled_spread, params: {c: 2}}}
  - {name: loess, degree: 1, kernel: tricube, h: {neighbours: 0.3}}
  - {name: infeasible, degree: 1, h: oracle}
  - {name: known_weights, _target_: sim.examples.known_weights, h: 0.15}
measures: [mae, median_ise, {quantile: 0.9}, {_target_: sim.examples.linex}]
integration_weight: 1 + x
replications: 1000
