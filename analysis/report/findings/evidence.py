"""What the results can bear out. A finding claims only what stands clear of simulation error."""

import numpy as np
import pandas as pd

from analysis.report.rows import sharpest
from analysis.results import flags
from analysis.results.frames import Results
from analysis.results.monte_carlo import LEAST_TO_JUDGE, Estimate
from estimators.compiled import Booleans, Floats, Integers

CLEAR = 4
"""The number of Monte Carlo errors by which a claim must hold."""


def heavy(rows: pd.DataFrame) -> Booleans:
    return rows.get("own_flags", rows["flags"]).str.contains(flags.HEAVY_TAILS).to_numpy(bool)


def trusted(rows: pd.DataFrame, measure: str) -> Booleans:
    """Where a measure's error can be relied on. Heavy tails do a median no harm."""
    enough = (rows.replications - rows.failures).to_numpy() >= LEAST_TO_JUDGE
    settles = measure.startswith("median_") | ~heavy(rows)
    return enough & settles & np.isfinite(sharpest(rows, measure).mcse)


def rounding(results: Results, rows: pd.DataFrame, measure: str) -> Floats:
    """How far rounding alone could move a measure, which matters where its error is 0."""
    y = pd.concat([results.summary.truth, results.example.get("y")]).abs().max()
    of_estimate = 1e-12 * y / rows.h.fillna(1).to_numpy() ** rows.derivative.to_numpy()
    size = np.abs(sharpest(rows, measure).value)
    if measure in ("variance", "mse", "mise", "median_ise"):
        return 1e-10 * size + of_estimate * (of_estimate + np.sqrt(size))
    return 1e-10 * size + of_estimate


def is_clear(estimate: Estimate, slack: Floats | float = 0.0) -> Booleans:
    return np.abs(estimate.value) > CLEAR * estimate.mcse + slack


def verdicts(results: Results, first: pd.DataFrame, second: pd.DataFrame, measure: str) -> Integers:
    """Row by row: -1 where the first is clearly the nearer to 0, 1 where the second is, else 0.

    |a| < |b| just when a - b and a + b have opposite signs, so both must stand clear of 0.
    """
    return judged(results, first, second, measure, difference(results, first, second, measure))


def judged(
    results: Results, first: pd.DataFrame, second: pd.DataFrame, measure: str, gap: Estimate
) -> Integers:
    """The `verdicts`, given the `difference`."""
    a, b = sharpest(first, measure), sharpest(second, measure)
    total = a.value + b.value
    slack = rounding(results, first, measure) + rounding(results, second, measure)
    clear = is_clear(gap, slack) & is_clear(Estimate(total, a.mcse + b.mcse), slack)
    # The paired gap and the two values are separate estimates, and must tell the same story.
    clear &= np.sign(gap.value) == np.sign(a.value - b.value)
    clear &= trusted(first, measure) & trusted(second, measure)
    return np.where(clear, np.sign(gap.value * total), 0).astype(int)


def difference(
    results: Results, first: pd.DataFrame, second: pd.DataFrame, measure: str
) -> Estimate:
    """The first less the second, row by row, from the sharpest of the estimates that there are.

    If each is paired with the same baseline, or is that baseline, it is the gap between those two
    paired differences. The sum of two errors bounds the error of a gap, whatever the correlation.
    """
    a, b = sharpest(first, measure), sharpest(second, measure)
    value, error = a.value - b.value, a.mcse + b.mcse
    pairs = results.differences if "x_rule" in first else results.integrated
    if f"{measure}_difference" in pairs and len(pairs):
        setting = [key for key in (*results.factors, "n", "x_rule") if key in first]
        own, other = (_from_baselines(rows, pairs, setting, measure) for rows in (first, second))
        both = own.merge(other, on=["row", *setting, "baseline", "baseline_h_rule"])
        both = both.assign(value=both.value_x - both.value_y, mcse=both.mcse_x + both.mcse_y)
        both = both[both.mcse < error[both.row]].sort_values("mcse").drop_duplicates("row")
        value[both.row], error[both.row] = both.value, both.mcse
    return Estimate(value, error)


def _from_baselines(
    rows: pd.DataFrame, pairs: pd.DataFrame, setting: list[str], measure: str
) -> pd.DataFrame:
    """Each row's difference from itself, and from all that it was paired with in every sample."""
    keys = [*setting, "estimator", "h_rule"]
    own = rows[keys].assign(row=np.arange(len(rows)))
    itself = own.assign(baseline=own.estimator, baseline_h_rule=own.h_rule, value=0.0, mcse=0.0)
    whole = pairs[pairs.pairs == pairs.replications]
    gaps = sharpest(whole, f"{measure}_difference")._asdict()
    paired = own.merge(whole[[*keys, "baseline", "baseline_h_rule"]].assign(**gaps), on=keys)
    return pd.concat([itself, paired] if len(paired) else [itself], ignore_index=True)
