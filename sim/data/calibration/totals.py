"""Find a row of totals among the rows of data."""

import numpy as np

from estimators.types import Floats

_LEAST_ROWS = 5
_EXACT = 1e-9


def find_total(x: Floats, y: Floats) -> int | None:
    """Return the position of a row whose x and y are the sums of the other rows', if one is.

    An ordinary row can match the sums by chance, as (0, 0) does in symmetric data. So a match
    counts only if the row dwarfs the others, or else is exact in values that no other row has.
    Missing values are NaN.
    """
    if len(x) < _LEAST_ROWS:
        return None
    for row in np.flatnonzero(_is_sum(x, _EXACT) & _is_sum(y, _EXACT))[:1]:
        if all(column[row] != 0 and np.sum(column == column[row]) == 1 for column in (x, y)):
            return int(row)
    for column in x, y:
        sizes = np.abs(np.nan_to_num(column))
        row = sizes.argmax()
        dwarfs_others = np.sum(sizes >= sizes[row] / 2) == 1
        if dwarfs_others and all(_is_sum(one, _rounding(one))[row] for one in (x, y)):
            return int(row)
    return None


def _is_sum(column: Floats, tolerance: float) -> np.ndarray:
    """Say whether each value is the sum of the others, to a share of the column's whole size."""
    return np.abs(np.nansum(column) / 2 - column) <= tolerance * np.nansum(np.abs(column)) / 2


def _rounding(column: Floats) -> float:
    """Return the share of a column's size by which rounding may have moved its sum.

    Rounding n values to a unit moves their sum by under √n units, which is 3.5 standard
    deviations. The share allows for single precision too, and is at most half a per cent.
    """
    values = column[~np.isnan(column)]
    unit = next((10.0**-k for k in range(7) if np.array_equal(values.round(k), values)), 0.0)
    return min(1e-6 + unit * np.sqrt(len(values)) / (np.abs(values).sum() or 1), 0.005)
