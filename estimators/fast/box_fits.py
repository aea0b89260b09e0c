"""Fits in several regressors, from the moments S = sum w z z' and T = sum w z Y of each window.

The monomials come lowest degree first. So a lower degree's S is a corner of the highest one's, and
one Cholesky factor serves every degree.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from estimators.compiled import compiled
from estimators.fast.boxes import AT, INVERSE_H, Boxes
from estimators.fast.solver import is_trusted
from estimators.fast.summands import MomentTerms, Scores, SquaredScores
from estimators.kernels import EDGE
from estimators.monomials import count, products
from estimators.types import Booleans, Floats, Integers

_NOTHING = np.empty((0, 1, 1))
_TILE, _ROWS_AT_ONCE = 64, 512
_STRAY = 1e-5
"""A row beyond a Gaussian window's box would add less to a moment than the rounding of this."""
_BLUR = 1e7 * EDGE**2
"""A spread of u^2 under this, times (1 + |at|/h)^2, may be that of rows which count as one."""


class Solved(NamedTuple):
    """Some coefficients. Each array has a first axis for them, and ends in (samples, windows)."""

    values: Floats
    """The coefficient for each response, along the second axis. NaN unless it can be trusted."""
    rho: Floats
    """Its row of S^-1, along the second axis, padded with zeros."""
    condition: Floats
    """The trace of S^-1, once S is scaled to a diagonal of ones."""
    doubtful: Booleans
    """Where the window has enough rows, but only the plain fit can tell what they give."""


class BoxMoments:
    """The moments of a stack of samples in some windows. All arrays end in (samples, windows).

    Parameters
    ----------
    x : ndarray, shape (samples or 1, n, d)
    responses : sequence of ndarray, each of shape (samples or 1, n)
    weights, used : ndarray like a response, or None
        The rows' own weights, and whether each is used at all.
    left_out : ndarray, shape (windows,), or None
        A row that each window does without.

    Attributes
    ----------
    S : ndarray
        The sum of w u^a, for each monomial up to twice the degree.
    T : ndarray
        The sum of w z Y, for each response and each monomial.
    rows : ndarray
        How many rows have weight.
    """

    def __init__(
        self,
        boxes: Boxes,
        x: Floats,
        responses: Sequence[Floats],
        weights: Floats | None = None,
        used: Booleans | None = None,
        left_out: Integers | None = None,
    ) -> None:
        _, n, d = x.shape
        self.boxes, self.x = boxes, x if used is None else np.where(used[:, :, None], x, np.nan)
        self.products, self._fit = products(d, boxes.degree), (boxes.kernel, d, boxes.degree)
        self._columns = list(responses) if weights is None else [weights, *responses]
        self._weighted, columns = weights is not None, self._columns
        more: Floats = _NOTHING
        if left_out is not None:
            columns, more = [*columns, np.arange(n)[None]], 1.0 * left_out[None, None]
        size, k = count(d, 2 * boxes.degree), len(self.products)
        summands = MomentTerms(*self._fit, self._weighted, leaves_out=left_out is not None)
        sums = boxes.sums(summands, 1 + size + k * len(responses), self.x, columns, more)
        self.rows, self.S, self._stray = sums[0], sums[1 : 1 + size], np.zeros(sums.shape[1:])
        self.T = sums[1 + size :].reshape(len(responses), k, *sums.shape[1:])
        if boxes.kernel.gaussian:  # Every row has weight, though the sums leave out the far ones.
            every = (n if used is None else used.sum(axis=1, keepdims=True)) - len(more)
            self._stray += _STRAY * (every - self.rows)
            self.rows[:] = every * (boxes.constants[INVERSE_H] > 0).all(axis=0)

    def add_at_centre(self, weights: Floats, y: Floats) -> None:
        """Add to each window a row that has u = 0, for the first response."""
        self.rows += 1
        self.S[0] += weights
        self.T[0, 0] += weights * y

    def solve(self, sizes: Sequence[int], positions: Sequence[int]) -> Solved:
        """Return the coefficient at each position, in a fit to the first `size` monomials."""
        shape, wanted = self.rows.shape, np.array([sizes, positions])
        rho = np.empty((len(sizes), len(self.products), *shape))
        condition = np.empty((len(sizes), *shape))
        offsets = np.abs(self.boxes.constants[AT] * self.boxes.constants[INVERSE_H]).max(axis=0)
        _invert(
            self.S.reshape(len(self.S), -1),
            self.products,
            self._stray.ravel(),
            (_BLUR * (1 + offsets) ** 2 * self.S[0]).ravel(),
            wanted,
            rho.reshape(*rho.shape[:2], -1),
            condition.reshape(len(sizes), -1),
        )
        trusted, enough = is_trusted(condition), self.rows >= wanted[0, :, None, None]
        values = np.empty((len(sizes), len(self.T), *shape))
        for own, row, size in zip(values, rho, sizes):
            np.einsum("asw,yasw->ysw", row[:size], self.T[:, :size], out=own)
        np.copyto(values, np.nan, where=~(trusted & enough)[:, None])
        return Solved(values, rho, condition, enough & ~trusted)

    def of_squared_kernel(self, samples: Integers, variances: Floats) -> Floats:
        """Return the sums of K^2 u^a times the rows' variances, as in S, for some samples."""
        summands = MomentTerms(*self._fit, weighted=True, kernel_power=2)
        return self.boxes.sums(summands, 1 + len(self.S), self.x[samples], [variances], _NOTHING)[
            1:
        ]

    def sandwich(self, solved: Solved, v: int, room_power: int) -> Floats:
        """Return sum l_i^2 r_i^2 / (1 - leverage_i)^`room_power`, or NaN if it is not trusted.

        `solved` holds every coefficient of the highest degree, and l is that of coefficient v.
        """
        summands = SquaredScores(*self._fit, self._weighted, room_power)
        more = _for_scores(solved, v, room_power)
        variance, excess = self.boxes.sums(summands, 2, self.x, self._columns, more)
        # Dividing by 1 - leverage magnifies the rounding errors too.
        return np.where(is_trusted(solved.condition[v] * (1 + np.sqrt(excess))), variance, np.nan)

    def scores(self, solved: Solved, v: int, room_power: int) -> Floats:
        """Return the terms that `sandwich` squares, for one sample, in the shape (n, windows).

        Each row is summed as a sample by itself.
        """
        summands, parts = Scores(*self._fit, self._weighted, room_power), []
        more = _for_scores(solved, v, room_power)
        for start in range(0, self.x.shape[1], _ROWS_AT_ONCE):
            x, *columns = (
                values[0, start : start + _ROWS_AT_ONCE, None]
                for values in (self.x, *self._columns)
            )
            score, leverage = self.boxes.sums(summands, 2, x, columns, more)
            with np.errstate(all="ignore"):  # In a window that is not trusted.
                parts.append(score / (1 - leverage) ** (room_power / 2) if room_power else score)
        return np.concatenate(parts)


def _for_scores(solved: Solved, v: int, room_power: int) -> Floats:
    """Return the further constants of a window that `Scores` reads."""
    more = [solved.values[:, 0], solved.rho[v]]
    if room_power:
        a, b = np.tril_indices(len(solved.values))
        more.append(solved.rho[a, b] * np.where(a == b, 1, 2)[:, None, None])
    return np.concatenate(more)


@compiled
def _invert(
    S: Floats,
    products: Integers,
    stray: Floats,
    blur: Floats,
    wanted: Integers,
    rho: Floats,
    condition: Floats,
) -> None:
    """Write `rho` and `condition` for each size and position that is `wanted`.

    With S = LL' and C = L^-1, the inverse is C'C. The last axis of each array runs over the
    windows, and the innermost loops over a tile of them, so that they use vector instructions.
    """
    k = len(products)
    L, C = np.empty((k, k, _TILE)), np.empty((k, k, _TILE))
    scale, trace, total = np.empty((k, _TILE)), np.empty((k + 1, _TILE)), np.empty(_TILE)
    for start in range(0, S.shape[1], _TILE):
        first, tile = np.uint64(start), np.uint64(min(_TILE, S.shape[1] - start))
        for j in range(k):
            for i in range(j + 1):
                for w in range(tile):
                    total[w] = S[products[j, i], first + w]
                for m in range(i):
                    for w in range(tile):
                        total[w] -= L[j, m, w] * L[i, m, w]
                if i < j:
                    for w in range(tile):
                        L[j, i, w] = total[w] * C[i, i, w]
            for w in range(tile):
                C[j, j, w] = 1 / np.sqrt(total[w])
                scale[j, w] = S[products[j, j], first + w] + stray[first + w]
            for w in range(tile):
                scale[j, w] += blur[first + w] if j else 0.0
                trace[j + 1, w] = (trace[j, w] if j else 0.0) + C[j, j, w] ** 2 * scale[j, w]
            for i in range(j):
                for w in range(tile):
                    total[w] = L[j, i, w] * C[i, i, w]
                for m in range(i + 1, j):
                    for w in range(tile):
                        total[w] += L[j, m, w] * C[m, i, w]
                for w in range(tile):
                    C[j, i, w] = -C[j, j, w] * total[w]
                    trace[j + 1, w] += C[j, i, w] ** 2 * scale[i, w]
        for q in range(wanted.shape[1]):
            size, v = wanted[0, q], wanted[1, q]
            for w in range(tile):
                condition[q, first + w] = trace[size, w]
            for a in range(k):
                for w in range(tile):
                    rho[q, a, first + w] = 0.0
                for j in range(max(a, v), size):
                    for w in range(tile):
                        rho[q, a, first + w] += C[j, v, w] * C[j, a, w]
