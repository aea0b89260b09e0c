"""Draw from any distribution in a few nanoseconds, by inverting its CDF through a table.

The range of u is cut into equal steps, each with a polynomial for the quantile. A step on which
that misses u by more than 1e-12 (in a tail, at a pole, across a gap) gets a finer table, and a
fine step that still misses is inverted exactly. Each draw takes one uniform number, so draws from
different distributions move together when they share a stream.

References
----------
Derflinger, G., Hörmann, W. and Leydold, J. (2010). Random variate generation by numerical inversion
when only the density is known. ACM Transactions on Modeling and Computer Simulation 20(4).
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from analysis.theory.distribution import Distribution, Pieces, invert
from estimators.compiled import compiled, inlined, spliced
from estimators.fast.quads import (
    Quad,
    Row,
    borrowed,
    empty_quads,
    nan_lanes,
    row_of,
    trailing_zeros,
    transpose,
)
from estimators.types import Floats, Index
from sim.data.bits import SCRATCH, Stream, next_uniforms

_STEP_BITS, _FINE, _TERMS = 9, 64, 8
_COARSE = 2**_STEP_BITS
_BLOCK = 256
"""A block has as many fours as a word has bits."""
_U_ERROR = 1e-12
_BELOW_ONE = 1 - 2.0**-53
_FIRST_FINE = 1
"""The column in which a coarse step with no polynomial holds its first fine row."""


class QuantileTable(NamedTuple):
    """The polynomials that give the quantile on each step of u, with the coarse steps first.

    Each row of `steps` holds a polynomial's even coefficients and then its odd ones.

    A row that starts with NaN has none. If it is coarse, its next entry is its first fine row.
    """

    steps: Floats
    pieces: Pieces


def quantile_table(distribution: Distribution) -> QuantileTable:
    """Tabulate a distribution's quantile function, finely where a coarse step will not do."""
    coarse = _polynomials(distribution, np.arange(_COARSE) / _COARSE, 1 / _COARSE)
    missed = np.flatnonzero(np.isnan(coarse[:, 0]))
    coarse[missed, _FIRST_FINE] = _COARSE + _FINE * np.arange(len(missed))
    starts = (missed[:, None] + np.arange(_FINE) / _FINE).ravel() / _COARSE
    fine = _polynomials(distribution, starts, 1 / (_COARSE * _FINE))
    steps = empty_quads(len(coarse) + len(fine), 2).reshape(-1, _TERMS)
    return QuantileTable(np.concatenate([coarse, fine], out=steps), distribution.pieces)


def _polynomials(distribution: Distribution, starts: Floats, width: float) -> Floats:
    """Interpolate the quantile on steps of this width. A row starts with NaN where it misses."""
    nodes, checks = (chebyshev.chebpts1(_TERMS) + 1) / 2, (chebyshev.chebpts2(_TERMS + 1) + 1) / 2
    x = distribution.quantile(starts[:, None] + width * nodes)
    steps = np.linalg.solve(polynomial.polyvander(nodes, _TERMS - 1), (x - x[:, :1]).T).T.copy()
    steps[:, 0] += x[:, 0]
    guess, u = steps @ polynomial.polyvander(checks, _TERMS - 1).T, starts[:, None] + width * checks
    rounding = 4 * np.spacing(np.abs(guess))
    low, high = distribution.cdf(guess - rounding), distribution.cdf(guess + rounding)
    good = np.all((low - _U_ERROR <= u) & (u <= high + _U_ERROR), axis=1)
    inside = (guess >= distribution.lower) & (guess <= distribution.upper)
    good &= inside.all(axis=1)
    steps = np.hstack([steps[:, 0::2], steps[:, 1::2]])
    steps[~good] = [np.nan] + [0] * (_TERMS - 1)
    return steps


def draw(table: QuantileTable, stream: Stream, out: Floats, shift: float, scale: float) -> None:
    """Fill each row of `out` with scale * quantile(u) + shift, for the stream's next u."""
    step, t = stream[SCRATCH:].reshape(2, _BLOCK)
    _draw(table, stream, out, shift, scale, step, t.view(float))


@compiled
def _draw(
    table: QuantileTable,
    stream: Stream,
    out: Floats,
    shift: float,
    scale: float,
    step: Stream,
    t: Floats,
) -> None:
    """Draw block after block. `step` and `t` are scratch."""
    table, stream, out, step, t = borrowed((table, stream, out, step, t))
    steps = row_of(table.steps)
    for r in range(len(out)):
        for start in range(0, out.shape[1], _BLOCK):
            values = out[r][start : start + _BLOCK]
            next_uniforms(stream, len(values), np.int64(_STEP_BITS), step, t)
            (fours, rest), one = divmod(len(values), 4), np.uint64(1)
            missed = _by_fours(steps, step, t, fours, shift, scale, row_of(values))
            missed |= one << np.uint64(fours) if rest else np.uint64(0)
            while missed:
                k, missed = np.int64(trailing_zeros(missed)), missed & (missed - one)
                lanes = nan_lanes(row_of(values)[k]) if k < fours else np.uint64((1 << rest) - 1)
                while lanes:
                    i, lanes = np.uint64(4 * k) + trailing_zeros(lanes), lanes & (lanes - one)
                    values[i] = scale * _one_quantile(table, step[i], t[i]) + shift


@inlined
def _by_fours(
    steps: Row, step: Stream, t: Floats, fours: int, shift: float, scale: float, out: Row
) -> np.uint64:
    """Write the draws that the coarse steps give, four at a time, and NaN for the others.

    Each draw's polynomial is folded to a cubic in t^2, and four cubics are evaluated together.
    Returns a word with a bit for each four in which a draw is still missing.
    """
    missed = np.uint64(0)
    for k in range(fours):
        i = np.uint64(4 * k)
        a, b, c, d = transpose(
            _folded(steps, step[i], t[i]),
            _folded(steps, step[i + np.uint64(1)], t[i + np.uint64(1)]),
            _folded(steps, step[i + np.uint64(2)], t[i + np.uint64(2)]),
            _folded(steps, step[i + np.uint64(3)], t[i + np.uint64(3)]),
        )
        square = row_of(t)[k] * row_of(t)[k]
        x = a + square * (b + square * (c + square * d))
        out[k] = x * scale + shift
        missed |= np.uint64(nan_lanes(x) != 0) << np.uint64(k)
    return missed


@inlined
def _folded(steps: Row, step: Index, t: float) -> Quad:
    row = steps + 2 * np.int64(step)
    return row[0] + row[1] * t


@compiled
def to_quantiles(table: QuantileTable, values: Floats) -> None:
    """Replace each probability by its quantile."""
    for i in range(len(values)):
        place = min(values[i], _BELOW_ONE) * _COARSE
        values[i] = _one_quantile(table, int(place), place - int(place))


@spliced
def _one_quantile(table: QuantileTable, step: int, t: float) -> float:
    """Return one quantile from its coarse step, or else its fine one, or else exactly."""
    row, place = int(np.int64(step)), t
    if np.isnan(table.steps[row, 0]):
        fine = int(t * _FINE)
        row, place = int(table.steps[row, _FIRST_FINE]) + fine, t * _FINE - fine
        if np.isnan(table.steps[row, 0]):
            return invert(table.pieces, (step + t) / _COARSE)
    x = 0.0
    for k in range(3, -1, -1):
        x = x * place**2 + table.steps[row, k] + table.steps[row, 4 + k] * place
    return x
