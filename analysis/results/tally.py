"""What is kept of the replications: running central moments, whose size does not grow with them.

One formula merges two sets of moments, and adds a replication as a set of one. For sets A and B
that make up the shares a and b of their n values, with d = mean_B - mean_A,

    mean = mean_A + b d
    M2 = M2_A + M2_B + n a b d^2
    M3 = M3_A + M3_B + n a b (a - b) d^3 + 3 d (a M2_B - b M2_A)
    M4 = M4_A + M4_B + n a b (1 - 3 a b) d^4 + 6 d^2 (a^2 M2_B + b^2 M2_A)
         + 4 d (a M3_B - b M3_A).

A value that is NaN does not exist, and is passed over. One that is infinite shows in `peak` alone.

References
----------
Pébay, P. (2008). Formulas for Robust, One-Pass Parallel Computation of Covariances and
Arbitrary-Order Statistical Moments. Report SAND2008-6212, Sandia National Laboratories.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from estimators.compiled import compiled, inlined, reduction
from estimators.types import Floats

GROUPS = 32
"""Replications are dealt round into this many groups, for the jackknife of integrated measures."""


class Moments(NamedTuple):
    """The moments of each column of values, over the replications in which the value exists."""

    number: Floats
    mean: Floats
    M2: Floats
    """The sum of the squared deviations from the mean. M3 and M4 sum higher powers."""
    M3: Floats
    M4: Floats
    peak: Floats
    """The largest square."""


class Comoments(NamedTuple):
    """The co-moments of each column of pairs (a, b), over the replications in which both exist."""

    number: Floats
    mean_a: Floats
    mean_b: Floats
    Maa: Floats
    Mab: Floats
    """The sum of the products of the deviations from the means."""
    Mbb: Floats


class CurveGroups(NamedTuple):
    """The errors of whole curves, for each group of replications and each curve."""

    number: Floats
    M2: Floats
    """The sum of squared deviations, integrated over x, shape (groups, curves)."""
    means: Floats
    """The mean error at each x, shape (groups, curves, points)."""


# Moments and co-moments are stored as six rows, in the order of their fields.
_NUMBER, _MEAN, _M2, _M3, _M4, _PEAK = range(6)
_MEAN_A, _MEAN_B, _MAA, _MAB, _MBB = range(1, 6)


@dataclass
class Tally:
    """Named sets of moments. Whatever is added has one replication in each row."""

    _moments: dict[str, Floats] = field(default_factory=dict)
    _comoments: dict[str, Floats] = field(default_factory=dict)
    _values: dict[str, dict[int, Floats]] = field(default_factory=dict)
    groups: CurveGroups | None = None

    def add(self, name: str, values: Floats) -> None:
        _add_moments(_rows(self._moments, name, values.shape[1]), values)

    def add_pairs(self, name: str, a: Floats, b: Floats) -> int:
        """Add the pairs (a, b) to the co-moments of this name, and return how many exist."""
        return _add_comoments(_rows(self._comoments, name, a.shape[1]), a, b)

    def add_differences(self, name: str, errors: Floats, pairs: Floats) -> None:
        """Add the differences in error and in squared error between each pair of columns."""
        _add_differences(_rows(self._comoments, name, len(pairs)), errors, pairs)

    def add_curves(self, errors: Floats, weights: Floats, first: int) -> Floats:
        """Add the curves that have a fit at every x. Returns each one's integrated squared error.

        `weights` holds each curve's rule of integration, and `first` numbers the first row.
        """
        self.groups = self.curves(weights)
        return _add_curves(self.groups, errors, weights, first)

    def keep(self, name: str, values: Floats, first: int) -> None:
        """Keep the values themselves, as quantiles need."""
        self._values.setdefault(name, {})[first] = values.copy()

    def moments(self, name: str, columns: int) -> Moments:
        return Moments(*self._moments.get(name, np.zeros((6, columns))))

    def comoments(self, name: str, columns: int) -> Comoments:
        return Comoments(*self._comoments.get(name, np.zeros((6, columns))))

    def values(self, name: str, columns: int = 0) -> Floats:
        if name not in self._values:
            return np.full((1, columns), np.nan)
        return np.concatenate(list(self._values[name].values()))

    def curves(self, weights: Floats) -> CurveGroups:
        return self.groups or _no_groups(weights)

    def names(self) -> list[str]:
        """Return the names of the moments, in the order in which they were first added."""
        return list(self._moments)

    def merge(self, later: "Tally", weights: Floats) -> None:
        for name, rows in later._moments.items():
            _merge_moments(_rows(self._moments, name, rows.shape[1]), rows)
        for name, rows in later._comoments.items():
            _merge_comoments(_rows(self._comoments, name, rows.shape[1]), rows)
        for name, blocks in later._values.items():
            self._values.setdefault(name, {}).update(blocks)
        if later.groups:
            self.groups = self.curves(weights)
            _merge_groups(self.groups, later.groups, weights)

    def copy(self) -> "Tally":
        return Tally(
            {name: rows.copy() for name, rows in self._moments.items()},
            {name: rows.copy() for name, rows in self._comoments.items()},
            {name: dict(blocks) for name, blocks in self._values.items()},
            CurveGroups(*map(np.copy, self.groups)) if self.groups else None,
        )

    def to_arrays(self) -> dict[str, Floats]:
        parts = {
            "moments": self._moments,
            "comoments": self._comoments,
            "values": {name: self.values(name) for name in self._values},
            "groups": self.groups._asdict() if self.groups else {},
        }
        return {f"{kind}.{k}": array for kind, part in parts.items() for k, array in part.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Floats]) -> "Tally":
        def part(kind: str) -> dict[str, Floats]:
            return {k.removeprefix(kind): v for k, v in arrays.items() if k.startswith(kind)}

        values = {name: {0: array} for name, array in part("values.").items()}
        groups = CurveGroups(**part("groups.")) if part("groups.") else None
        return cls(part("moments."), part("comoments."), values, groups)


def _rows(named: dict[str, Floats], name: str, columns: int) -> Floats:
    if name not in named:
        named[name] = np.zeros((6, columns))
    return named[name]


def _no_groups(weights: Floats) -> CurveGroups:
    shape = GROUPS, len(weights)
    return CurveGroups(np.zeros(shape), np.zeros(shape), np.zeros((GROUPS, *weights.shape)))


@inlined
def _combine_moments(
    s: Floats, c: int, number: float, mean: float, M2: float, M3: float, M4: float, peak: float
) -> None:
    """Add moments to column c. `old` and `new` are the two shares of the values."""
    before, total = s[_NUMBER, c], s[_NUMBER, c] + number
    new = number / max(total, 1.0)
    old, delta = 1 - new, mean - s[_MEAN, c]
    cross, old_M2, old_M3 = before * new * delta**2, s[_M2, c], s[_M3, c]
    s[_NUMBER, c] = total
    s[_MEAN, c] += new * delta
    s[_M2, c] = old_M2 + M2 + cross
    s[_M3, c] = old_M3 + M3 + delta * (cross * (old - new) + 3 * (old * M2 - new * old_M2))
    s[_M4, c] += (
        M4
        + delta**2 * (cross * (1 - 3 * old * new) + 6 * (old**2 * M2 + new**2 * old_M2))
        + 4 * delta * (old * M3 - new * old_M3)
    )
    s[_PEAK, c] = max(s[_PEAK, c], peak)


@inlined
def _combine_comoments(
    s: Floats, c: int, number: float, a: float, b: float, Maa: float, Mab: float, Mbb: float
) -> None:
    before, total = s[_NUMBER, c], s[_NUMBER, c] + number
    new = number / max(total, 1.0)
    delta_a, delta_b = a - s[_MEAN_A, c], b - s[_MEAN_B, c]
    s[_NUMBER, c] = total
    s[_MEAN_A, c] += new * delta_a
    s[_MEAN_B, c] += new * delta_b
    s[_MAA, c] += Maa + before * new * delta_a * delta_a
    s[_MAB, c] += Mab + before * new * delta_a * delta_b
    s[_MBB, c] += Mbb + before * new * delta_b * delta_b


@inlined
def _combine_curve(
    groups: CurveGroups, g: int, c: int, number: float, M2: float, means: Floats, weights: Floats
) -> None:
    before, running = groups.number[g, c], groups.means[g, c]
    new, spread = number / max(before + number, 1.0), 0.0
    for k in range(len(weights)):
        delta = means[k] - running[k]
        spread += weights[k] * delta * delta
        running[k] += new * delta
    groups.number[g, c] += number
    groups.M2[g, c] += M2 + before * new * spread


@compiled
def _add_moments(state: Floats, values: Floats) -> None:
    for r in range(len(values)):
        row = values[r]
        for c in range(len(row)):
            exists = abs(row[c]) < np.inf
            value = row[c] if exists else 0.0
            square = 0.0 if np.isnan(row[c]) else row[c] * row[c]
            _combine_moments(state, c, 1.0 * exists, value, 0.0, 0.0, 0.0, square)


@compiled
def _add_comoments(state: Floats, a: Floats, b: Floats) -> int:
    count = 0
    for r in range(len(a)):
        count += _add_row_of_pairs(state, a[r], b[r])
    return count


@inlined
def _add_row_of_pairs(state: Floats, a: Floats, b: Floats) -> int:
    count = 0
    for c in range(len(a)):
        exists = abs(a[c] + b[c]) < np.inf
        value_a, value_b = a[c] if exists else 0.0, b[c] if exists else 0.0
        _combine_comoments(state, c, 1.0 * exists, value_a, value_b, 0.0, 0.0, 0.0)
        count += exists
    return count


@compiled
def _add_differences(state: Floats, errors: Floats, pairs: Floats) -> None:
    differences, of_squares = np.empty(len(pairs)), np.empty(len(pairs))
    for r in range(len(errors)):
        row = errors[r]
        for k in range(len(pairs)):
            a, b = row[np.uint64(pairs[k, 0])], row[np.uint64(pairs[k, 1])]
            differences[k], of_squares[k] = a - b, (a - b) * (a + b)
        _add_row_of_pairs(state, differences, of_squares)


@reduction
def _add_curves(groups: CurveGroups, errors: Floats, weights: Floats, first: int) -> Floats:
    curves, points = weights.shape
    integrals = np.empty((len(errors), curves))
    for r in range(len(errors)):
        for c in range(curves):
            curve, rule, total = errors[r][c * points : (c + 1) * points], weights[c], 0.0
            for k in range(points):
                total += rule[k] * curve[k] * curve[k]
            integrals[r, c] = total
            if total < np.inf:
                _combine_curve(groups, (first + r) % GROUPS, c, 1.0, 0.0, curve, rule)
    return integrals


@compiled
def _merge_moments(total: Floats, p: Floats) -> None:
    for c in range(p.shape[1]):
        number, mean, peak = p[_NUMBER, c], p[_MEAN, c], p[_PEAK, c]
        _combine_moments(total, c, number, mean, p[_M2, c], p[_M3, c], p[_M4, c], peak)


@compiled
def _merge_comoments(total: Floats, p: Floats) -> None:
    for c in range(p.shape[1]):
        number, a, b = p[_NUMBER, c], p[_MEAN_A, c], p[_MEAN_B, c]
        _combine_comoments(total, c, number, a, b, p[_MAA, c], p[_MAB, c], p[_MBB, c])


@reduction
def _merge_groups(total: CurveGroups, part: CurveGroups, weights: Floats) -> None:
    for g in range(GROUPS):
        for c in range(len(weights)):
            _combine_curve(
                total, g, c, part.number[g, c], part.M2[g, c], part.means[g, c], weights[c]
            )
