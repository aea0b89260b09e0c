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
from estimators.compiled import compiled, helper, inlined
from estimators.fast.quads import (
    Quad,
    Row,
    aligned,
    any_nan,
    borrowed,
    empty_quads,
    row_of,
    transpose,
)
from estimators.types import Floats, Index
from sim.data.bits import Stream, next_uniforms

_STEP_BITS, _FINE, _TERMS = 9, 64, 8
_COARSE = 2**_STEP_BITS
_BLOCK = 256
_U_ERROR = 1e-12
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
    step, t = aligned(2 * _BLOCK).reshape(2, -1)
    _draw(table, stream, out, shift, scale, step.view(np.uint64), t)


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
    table, stream, out, step, t = borrowed((table, stream, out, step, t))
    for r in range(len(out)):
        for start in range(0, out.shape[1], _BLOCK):
            values = out[r][start : start + _BLOCK]
            next_uniforms(stream, len(values), np.int64(_STEP_BITS), step, t)
            _invert_block(table, step, t, shift, scale, values)


@inlined
def _invert_block(
    table: QuantileTable, step: Stream, t: Floats, shift: float, scale: float, values: Floats
) -> None:
    """Write the quantiles of a block of uniform numbers, four at a time.

    Each draw's polynomial is folded to a cubic in t^2, and four cubics are evaluated together.
    """
    steps = row_of(table.steps)
    for k in range(len(values) // 4):
        i = np.uint64(4 * k)
        a, b, c, d = transpose(
            _folded(steps, step, t, i),
            _folded(steps, step, t, i + np.uint64(1)),
            _folded(steps, step, t, i + np.uint64(2)),
            _folded(steps, step, t, i + np.uint64(3)),
        )
        square = row_of(t)[k] * row_of(t)[k]
        x = a + square * (b + square * (c + square * d))
        row_of(values)[k] = x * scale + shift
        if any_nan(x):
            for j in range(4 * k, 4 * k + 4):
                if np.isnan(values[j]):
                    values[j] = scale * _one_quantile(table, step[j], t[j]) + shift
    for j in range(len(values) // 4 * 4, len(values)):
        values[j] = scale * _one_quantile(table, step[j], t[j]) + shift


@inlined
def _folded(steps: Row, step: Stream, t: Floats, i: Index) -> Quad:
    row = steps + 2 * np.int64(step[i])
    return row[0] + row[1] * t[i]


@helper
def _one_quantile(table: QuantileTable, step: int, t: float) -> float:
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
