"""Pick out the rows of unsorted samples whose x lies in [lower, upper), keeping their order."""

import numpy as np

from estimators.compiled import compiled, helper
from estimators.fast.lanes import WORD, within
from estimators.fast.quads import borrowed, four_at, trailing_zeros
from estimators.types import Floats

GLANCE = 32
"""How many rows `sum_sample` looks at, to judge whether most lie outside its windows."""


@compiled
def rows_within(lower: float, upper: float, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return the x and y of those rows, from contiguous arrays with a sample in each row.

    Samples are padded to one length with NaN, which lies in no window. That length is a multiple
    of four and at least GLANCE, so that the sums of a sample are rounded the same way whichever
    others come with it.
    """
    found, counts = np.empty((len(x), 3, x.shape[1])), np.empty(len(x), np.int64)
    (x, y, rows), length = borrowed((x, y, found)), GLANCE
    for r in range(len(x)):
        counts[r] = copy_within(lower, upper, x[r], y[r], y[r], rows[r])
        length = max(length, (counts[r] + 3) // 4 * 4)
    near_x, near_y = np.empty((len(x), length)), np.empty((len(x), length))
    for r in range(len(x)):
        for i in range(counts[r]):
            near_x[r, i], near_y[r, i] = found[r, 0, i], found[r, 1, i]
        for i in range(counts[r], length):
            near_x[r, i] = near_y[r, i] = np.nan
    return near_x, near_y


@helper
def copy_within(lower: float, upper: float, x: Floats, a: Floats, b: Floats, out: Floats) -> int:
    """Copy the x, a and b of those rows to the three rows of `out`, and return how many they are.

    Rows are first marked in the bits of a word, which takes vector instructions and no branch.
    """
    count, one = np.uint64(0), np.uint64(1)
    for start in range(0, len(x), WORD):
        marks = np.uint64(0)
        if start + WORD <= len(x):
            marks = within(four_at(x, start), lower, upper)
        else:
            for i in range(start, len(x)):
                marks |= np.uint64((lower <= x[i]) & (x[i] < upper)) << np.uint64(i - start)
        while marks:
            row = np.uint64(start) + trailing_zeros(marks)
            out[0, count], out[1, count], out[2, count] = x[row], a[row], b[row]
            count, marks = count + one, marks & (marks - one)
    return int(np.int64(count))
