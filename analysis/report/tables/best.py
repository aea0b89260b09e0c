"""Which method is best in each setting of a table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from analysis.report.labels import label_of
from analysis.results.columns import is_taken
from estimators.compiled import Booleans

_SETTING = ("n", "x_rule", "x_range", "derivative")


def can_be_ranked(measure: str) -> bool:
    is_of_a_method = "_difference" not in measure and not measure.endswith("_mcse")
    return is_of_a_method and label_of(measure).ideal is not None


def best_rows(
    rows: pd.DataFrame, measure: str, printed: pd.Series, factors: Sequence[str]
) -> Booleans:
    """The estimators and rules for h that come nearest the measure's ideal in their setting.

    `printed` holds the values as the table rounds them. A row that looks as good as the best is
    tied with it. A row with no rival is not the best of anything.
    """
    keys = [key for key in (*factors, *_SETTING) if key in rows and not _names_a_method(key)]
    setting = rows.groupby(keys, dropna=False).ngroup()
    if "truth" in rows and not set(factors) & {"h_setting", "x_setting"}:
        # Estimators of different targets are no rivals. But x may move with h, and the truth too.
        moves = rows.groupby([setting, rows.estimator]).x.transform("nunique") > 1
        targets = rows.truth.mask(moves.groupby(setting).transform("any"), 0)
        setting = rows.groupby([setting, targets.map("{:.10g}".format)]).ngroup()
    exact, rounded = (_shortfall(rows, measure, values) for values in (rows.value, printed))
    is_least = exact == exact.groupby(setting).transform("min")
    as_printed = rounded.where(is_least).groupby(setting).transform("min")
    tied = np.isclose(rounded, as_printed, rtol=1e-9, atol=0)
    has_rival = setting.groupby(setting).transform("size") > 1
    return ((is_least | tied) & np.isfinite(exact) & has_rival).to_numpy()


def _names_a_method(factor: str) -> bool:
    """Whether a swept key changes how the data are fitted, and not the data."""
    return factor.partition(".")[0] in ("estimators", "kernel", "h", "h_setting", "trim")


def _shortfall(rows: pd.DataFrame, measure: str, values: pd.Series) -> pd.Series:
    if not (is_taken(measure) or measure.startswith("error_q")):
        return values  # A user's loss, which may be negative.
    ideal = label_of(measure).ideal
    return (values - (rows[ideal] if isinstance(ideal, str) else ideal)).abs()
