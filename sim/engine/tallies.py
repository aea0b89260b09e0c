"""Running central moments, whose size does not depend on the number of replications.

`analysis.results.measures` describes the rows. One formula (Pébay, 2008) merges two tallies, and adds a
replication as a tally of one. A value that is NaN does not exist, and is passed over. One that is
infinite shows in the largest square alone.
"""

from typing import NamedTuple

import numpy as np

from estimators.compiled import Floats, Integers, compiled, inlined, reduction

GROUPS = 32
"""Replications are dealt round into this many groups, for the jackknife of integrated measures."""

DETAILS = ("covered", "length", "se", "centre_error", "h", "edge", "capped")


class Tally(NamedTuple):
    """All that is kept of the replications at one n."""

    errors: Floats
    """Moments of estimate - truth, for each cell."""
    refined: Floats
    """Co-moments of the noise-free error and its control, for each cell."""
    failed: Floats
    """Moments of the control where the fit failed."""
    pairs: Floats
    """Co-moments of the differences in error and in squared error, for each pair of cells."""
    details: Floats
    """Moments of each of DETAILS in turn, for each cell of the detailed curves."""
    se_pairs: Floats
    """Co-moments of se^2 with the error of the interval's centre, and then with its square."""
    integrals: Floats
    """Moments of the integrated squared error, for each curve."""
    integral_pairs: Floats
    """Its co-moments, for each pair of curves."""
    groups: Floats
    """For each group and curve: the count, the integral of M2, then the mean error at each x."""


def empty_tally(cells: int, pairs: int, detailed: int, curve_pairs: int, weights: Floats) -> Tally:
    """`weights` holds the rule of integration of each curve, and has no rows unless x is a grid."""
    curves, points = weights.shape
    sizes = cells, cells, cells, pairs, len(DETAILS) * detailed, 2 * detailed, curves, curve_pairs
    return Tally._make(
        [*(np.zeros((6, size)) for size in sizes), np.zeros((GROUPS, curves, points + 2))]
    )


def merge(total: Tally, part: Tally, weights: Floats) -> None:
    """Add `part` to `total`."""
    for name in ("errors", "failed", "details", "integrals"):
        _merge_moments(getattr(total, name), getattr(part, name))
    for name in ("refined", "pairs", "se_pairs", "integral_pairs"):
        _merge_comoments(getattr(total, name), getattr(part, name))
    if len(weights):
        _merge_groups(total.groups, part.groups, weights)


@compiled
def _combine_moments(
    s: Floats, c: int, count: float, mean: float, M2: float, M3: float, M4: float, peak: float
) -> None:
    before, total = s[0, c], s[0, c] + count
    new = count / max(total, 1.0)
    old, delta = 1 - new, mean - s[1, c]
    cross, old_M2, old_M3 = before * new * delta**2, s[2, c], s[3, c]
    s[0, c] = total
    s[1, c] += new * delta
    s[2, c] = old_M2 + M2 + cross
    s[3, c] = old_M3 + M3 + delta * (cross * (old - new) + 3 * (old * M2 - new * old_M2))
    s[4, c] += (
        M4
        + delta**2 * (cross * (1 - 3 * old * new) + 6 * (old**2 * M2 + new**2 * old_M2))
        + 4 * delta * (old * M3 - new * old_M3)
    )
    s[5, c] = max(s[5, c], peak)


@compiled
def _combine_comoments(
    s: Floats, c: int, count: float, a: float, b: float, Maa: float, Mab: float, Mbb: float
) -> None:
    before, total = s[0, c], s[0, c] + count
    new = count / max(total, 1.0)
    delta_a, delta_b = a - s[1, c], b - s[2, c]
    s[0, c] = total
    s[1, c] += new * delta_a
    s[2, c] += new * delta_b
    s[3, c] += Maa + before * new * delta_a * delta_a
    s[4, c] += Mab + before * new * delta_a * delta_b
    s[5, c] += Mbb + before * new * delta_b * delta_b


@inlined
def _combine_curve(group: Floats, count: float, M2: float, means: Floats, weights: Floats) -> None:
    before, new = group[0], count / max(group[0] + count, 1.0)
    running, spread = group[2:], 0.0
    for k in range(len(weights)):
        delta = means[k] - running[k]
        spread += weights[k] * delta * delta
        running[k] += new * delta
    group[0] += count
    group[1] += M2 + before * new * spread


@compiled
def add_moments(state: Floats, values: Floats) -> None:
    """Add values with one replication in each row."""
    for r in range(len(values)):
        row = values[r]
        for c in range(len(row)):
            exists = abs(row[c]) < np.inf
            value = row[c] if exists else 0.0
            square = row[c] * row[c] if row[c] == row[c] else 0.0
            _combine_moments(state, c, 1.0 * exists, value, 0.0, 0.0, 0.0, square)


@compiled
def add_comoments(state: Floats, a: Floats, b: Floats) -> None:
    for r in range(len(a)):
        row_a, row_b = a[r], b[r]
        for c in range(len(row_a)):
            exists = abs(row_a[c] + row_b[c]) < np.inf
            value_a, value_b = row_a[c] if exists else 0.0, row_b[c] if exists else 0.0
            _combine_comoments(state, c, 1.0 * exists, value_a, value_b, 0.0, 0.0, 0.0)


@compiled
def add_differences(state: Floats, errors: Floats, pairs: Integers) -> None:
    differences, of_squares = np.empty((1, len(pairs))), np.empty((1, len(pairs)))
    for r in range(len(errors)):
        row = errors[r]
        for k in range(len(pairs)):
            a, b = row[np.uint64(pairs[k, 0])], row[np.uint64(pairs[k, 1])]
            differences[0, k], of_squares[0, k] = a - b, (a - b) * (a + b)
        add_comoments(state, differences, of_squares)


@reduction
def add_curves(groups: Floats, errors: Floats, weights: Floats, first: int) -> Floats:
    """Add the curves that have a fit at every x. Returns each one's integrated squared error."""
    curves, points = weights.shape
    integrals = np.empty((len(errors), curves))
    for r in range(len(errors)):
        for c in range(curves):
            curve, rule, total = errors[r][c * points : (c + 1) * points], weights[c], 0.0
            for k in range(points):
                total += rule[k] * curve[k] * curve[k]
            integrals[r, c] = total
            if total < np.inf:
                _combine_curve(groups[(first + r) % GROUPS, c], 1.0, 0.0, curve, rule)
    return integrals


@compiled
def _merge_moments(total: Floats, p: Floats) -> None:
    for c in range(p.shape[1]):
        _combine_moments(total, c, p[0, c], p[1, c], p[2, c], p[3, c], p[4, c], p[5, c])


@compiled
def _merge_comoments(total: Floats, p: Floats) -> None:
    for c in range(p.shape[1]):
        _combine_comoments(total, c, p[0, c], p[1, c], p[2, c], p[3, c], p[4, c], p[5, c])


@reduction
def _merge_groups(total: Floats, part: Floats, weights: Floats) -> None:
    for g in range(GROUPS):
        for c in range(len(weights)):
            _combine_curve(total[g, c], part[g, c, 0], part[g, c, 1], part[g, c][2:], weights[c])
