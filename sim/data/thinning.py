"""Draw only the rows of each sample that lie near the windows, as fits at a fixed h need no others.

Every uniform number is still made, so these are the very rows of the whole sample. What is saved
is turning the rest into X, m(X) and errors.
"""

from dataclasses import dataclass

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from analysis.theory.distribution import Distribution
from estimators.compiled import Floats, Indices, Integers, in_place
from sim.data.bits import Stream, next_uniforms
from sim.data.draws import ContinuousDraws
from sim.data.sampler import STEP_BITS, Table, invert_block, scratch_for

MOST_SHARE = 0.35
"""Thinning pays if the windows hold less than this share of the sample."""
LEAST_N = 100
"""A sample this large has a row outside them to repeat, but for a chance under 1e-45."""


def steps_within(distribution: Distribution, lower: float, upper: float) -> range | None:
    """The steps of the quantile table that can give an X between the bounds, if they are few."""
    ends = np.clip([lower, upper], *distribution.span)
    u = distribution.cdf(ends + np.spacing(np.abs(ends)) * [-16, 16]) + np.array([-1e-9, 1e-9])
    first, last = np.floor(np.clip(u, 0, 1) * 2**STEP_BITS).astype(int)
    return range(first, last + 1) if last - first < MOST_SHARE * 2**STEP_BITS else None


def rows_within(stream: Stream, samples: int, n: int, steps: range) -> Indices:
    """For each of the next samples, the rows whose X come from those steps. The stream stays put.

    Each ends with repeats of a row that is not among them, up to a common length. That is a
    multiple of four, so that a row is rounded the same way whichever batch it is in.
    """
    rows, counts = np.empty((samples, n + 4), np.uint32), np.empty(samples, np.int64)
    length = _find_rows(stream.copy(), n, steps.start, len(steps), *scratch_for(n), rows, counts)
    return np.ascontiguousarray(rows[:, :length])


@dataclass(frozen=True, eq=False)
class ThinnedDraws(ContinuousDraws):
    """Fills in only the given `rows` of each sample of size n."""

    n: int
    rows: Indices

    def fill(self, stream: Stream, out: Floats, shift: float = 0.0, scale: float = 1.0) -> None:
        scratch = *scratch_for(self.n), *scratch_for(out.shape[1])
        _draw_rows(self.table, stream, self.n, self.rows, out, shift, scale, *scratch)


@in_place
def _find_rows(
    stream: Stream,
    n: int,
    first: int,
    steps: int,
    step: Stream,
    t: Floats,
    rows: Indices,
    counts: Integers,
) -> int:
    """Write each sample's rows that fall in the `steps` from `first` on, and return their length.

    Rows are first marked in the bits of a word, which needs no branch. `step` and `t` are scratch.
    """
    one, length = np.uint64(1), 4
    for r in range(len(rows)):
        next_uniforms(stream, n, np.int64(STEP_BITS), step, t)
        own, count, other = rows[r], 0, 0
        for start in range(0, n, 64):
            some, marks = step[start : min(start + 64, n)], np.uint64(0)
            for i in range(len(some)):
                marks |= np.uint64(some[i] - np.uint64(first) < np.uint64(steps)) << np.uint64(i)
            unmarked = int(np.int64(trailing_zeros(~marks)))
            other = start + unmarked if unmarked < len(some) else other
            while marks:
                own[np.uint64(count)] = start + np.int64(trailing_zeros(marks))
                count, marks = count + 1, marks & (marks - one)
        counts[r], own[count], length = count, other, max(length, (count + 3) // 4 * 4)
    for r in range(len(rows)):
        for i in range(counts[r] + 1, length):
            rows[r, i] = rows[r, counts[r]]
    return length


@in_place
def _draw_rows(
    table: Table,
    stream: Stream,
    n: int,
    rows: Indices,
    out: Floats,
    shift: float,
    scale: float,
    step: Stream,
    t: Floats,
    kept_step: Stream,
    kept_t: Floats,
) -> None:
    for r in range(len(out)):
        next_uniforms(stream, n, np.int64(STEP_BITS), step, t)
        for i, row in enumerate(rows[r]):
            kept_step[i], kept_t[i] = step[row], t[row]
        invert_block(table, kept_step, kept_t, shift, scale, out[r])
