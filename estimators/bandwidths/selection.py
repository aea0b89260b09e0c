"""Bandwidths chosen from the data."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from estimators import inputs
from estimators.bandwidths import criteria, plugin
from estimators.bandwidths.tuning import TRIM, NoBandwidthError, Tuning
from estimators.compiled import Floats, Integers
from estimators.core.direct import dot

_SMOOTHER_CRITERIA = {
    "cv": criteria.leave_one_out,
    "gcv": criteria.generalised,
    "aicc": criteria.corrected_aic,
}
METHODS = (*_SMOOTHER_CRITERIA, "kfold", "rule_of_thumb", "plugin")
PARTITIONS = ("random", "slices")
_GRID_RATIO = 1.15
_REFINED_MINIMA = 3
_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Bandwidth:
    """The result of `select_bandwidth`.

    Attributes
    ----------
    h : float
        The choice.
    candidates, scores : ndarray
        The criterion curve, in rising order of h. A score is NaN where a scored point is left
        without a fit. Both are empty for the two plug-in methods.
    on_edge : bool
        The choice is the least or the greatest h with a score.
    capped : bool
        The data set no usable h, and `h` is an end of the search range instead.
    """

    h: float
    method: str
    candidates: Floats
    scores: Floats
    on_edge: bool
    capped: bool


def select_bandwidth(
    x: ArrayLike,
    y: ArrayLike,
    method: str = "cv",
    degree: int = 1,
    kernel: str = "epanechnikov",
    candidates: ArrayLike | None = None,
    derivative: int = 0,
    folds: int = 10,
    partition: str = "random",
    seed: int | np.random.Generator = 0,
    weights: ArrayLike | None = None,
    trim: float = TRIM,
) -> Bandwidth:
    """Choose one bandwidth for a local polynomial fit.

    Parameters
    ----------
    x, y : array_like
        The sample, in any order.
    method : {"cv", "kfold", "gcv", "aicc", "rule_of_thumb", "plugin"}
        Exact leave-one-out, k-fold or generalised cross-validation and the corrected AIC serve
        any degree, for the regression function itself. Fan and Gijbels' rule of thumb serves
        where degree - derivative is odd. Ruppert, Sheather and Wand's plug-in serves the local
        linear fit.
    degree, kernel, derivative
        The fit for which h is wanted.
    candidates : array_like, optional
        The bandwidths to compare. By default the search runs from the least h that gives every
        scored point a fit up to their range, and refines the best minima.
    folds, partition, seed
        For kfold: how many folds; "random" ones, drawn with `seed`, or "slices" of the sorted x.
    weights : array_like, optional
        The observations' own weights, as in `local_polynomial`. They weight the errors too.
    trim : float
        A point is not scored, and need not have a fit, where the density of x is under this share
        of that at a typical point. It still serves as data. 0 scores every point.

    Examples
    --------
    >>> choice = select_bandwidth([0, 1, 2, 3, 4], [1, 3, 2, 5, 4], degree=0, candidates=[1, 2, 3])
    >>> choice.h, choice.on_edge, choice.scores.round(4)
    (3.0, True, array([   nan, 3.05  , 1.8205]))
    """
    data, chosen = inputs.sample(x, y, weights), inputs.kernel_for(kernel, x, candidates)
    degree = inputs.whole_number("degree", degree, 0, inputs.MAX_DEGREE)
    derivative = inputs.whole_number("derivative", derivative, 0, degree)
    method = inputs.one_of("method", method, METHODS)
    check_method(method, degree, derivative)
    grid = None if candidates is None else np.unique(inputs.positive("candidates", candidates))
    if grid is not None and method in ("plugin", "rule_of_thumb"):
        raise ValueError(f"candidates: {method} computes h by a formula, and compares none")
    fold = None
    if method == "kfold":
        fold = assign_folds(
            len(data.x),
            inputs.whole_number("folds", folds, 2, 10**6),
            inputs.one_of("partition", partition, PARTITIONS),
            np.random.default_rng(seed),
        )
    # Folds must not depend on the order in which tied rows came.
    data = data.rows(np.lexsort((data.y, data.x))) if method == "kfold" else data.sorted()
    tuning = Tuning(data, chosen, degree, derivative, inputs.share("trim", trim))
    return choose(tuning, method, grid, fold)


def check_method(method: str, degree: int, derivative: int) -> None:
    """Refuse a fit for which the method is not defined."""
    asked = f"not for degree {degree} and derivative {derivative}"
    if method == "plugin" and (degree, derivative) != (1, 0):
        raise ValueError(f"plugin is defined for the local linear fit of m itself, {asked}")
    if method == "rule_of_thumb" and (degree - derivative) % 2 == 0:
        raise ValueError(f"rule_of_thumb is defined where degree - derivative is odd, {asked}")
    if method != "rule_of_thumb" and derivative:
        raise ValueError(f"{method} is defined for m itself, {asked}; rule_of_thumb may serve")


def assign_folds(n: int, folds: int, partition: str, rng: np.random.Generator) -> Integers:
    """The fold of each row of a sorted sample."""
    fold = np.arange(n) * min(folds, n) // n
    return rng.permutation(fold) if partition == "random" else fold


def choose(
    tuning: Tuning, method: str, candidates: Floats | None, fold: Integers | None
) -> Bandwidth:
    """`select_bandwidth` for sorted and checked data."""
    floor, degree = tuning.rounding, tuning.degree
    if method in ("plugin", "rule_of_thumb"):
        least, most = tuning.search_range(held_out=False, for_all=degree > 0)
        with np.errstate(all="ignore"):
            h = (plugin.direct_plug_in if method == "plugin" else plugin.rule_of_thumb)(tuning)
        constant = dot(tuning.y, tuning.y) <= len(tuning.y) * floor
        usable = most if np.isnan(h) or constant else min(max(h, least), most)
        return Bandwidth(usable, method, np.empty(0), np.empty(0), False, usable != h)

    if fold is not None:
        score = criteria.k_fold(tuning, fold)
    else:
        score = _SMOOTHER_CRITERIA[method](tuning)
    if method == "aicc":
        floor = np.log(max(floor, 1e-299)) + 1
    if candidates is None:
        # A point that is interpolated has no residual, and so is as good as skipped. With no trim,
        # gcv and aicc must allow for that, or the most isolated points would set their range.
        held_out = method in ("cv", "kfold") or tuning.trim > 0
        least, most = tuning.search_range(held_out, for_all=held_out or degree > 0)
        count = max(int(np.log(most / least) / np.log(_GRID_RATIO)), 8)
        grid, scores = _search(score, np.geomspace(least, most, count), floor)
    else:
        grid, scores = candidates, np.array([score(h) for h in candidates.tolist()])
    defined = np.flatnonzero(~np.isnan(scores))
    if not len(defined):
        raise NoBandwidthError(
            f"{method}: no h from {grid[0]:.4g} to {grid[-1]:.4g} gives every point that is "
            f"scored a fit of degree {degree}"
        )
    exact = np.flatnonzero(scores <= floor)
    best = exact[-1] if len(exact) else np.nanargmin(scores)
    on_edge = best in (defined[0], defined[-1])
    return Bandwidth(float(grid[best]), method, grid, scores, on_edge, bool(len(exact)) and on_edge)


def _search(score: criteria.Criterion, grid: Floats, floor: float) -> tuple[Floats, Floats]:
    """Score the grid, then close in on its lowest local minima. Returns every h tried."""
    tried = {h: score(h) for h in grid.tolist()}
    coarse = np.nan_to_num(list(tried.values()), nan=np.inf, posinf=np.inf)
    padded = np.concatenate([[np.inf], coarse, [np.inf]])
    minima = np.flatnonzero((coarse <= padded[:-2]) & (coarse < padded[2:]))

    def value(h: float) -> float:
        if h not in tried:
            tried[h] = score(h)
        return np.inf if np.isnan(tried[h]) else tried[h]

    def narrow(a: float, b: float, c: float, tolerance: float) -> tuple[float, float, float]:
        """Golden-section steps on a <= b <= c, where b is the best so far."""
        while c - a > tolerance * b:
            trial = b + 0.382 * (c - b if c - b > b - a else a - b)
            if value(trial) < value(b):
                a, b, c = (b, trial, c) if trial > b else (a, trial, b)
            else:
                a, c = (a, trial) if trial > b else (trial, c)
        return a, b, c

    if len(minima) and coarse.min() > floor:
        ends = [grid[0], *grid.tolist(), grid[-1]]
        lowest = minima[np.argsort(coarse[minima])[:_REFINED_MINIMA]]
        brackets = [narrow(ends[i], ends[i + 1], ends[i + 2], 0.02) for i in lowest]
        narrow(*min(brackets, key=lambda bracket: value(bracket[1])), _TOLERANCE)
    order = sorted(tried)
    return np.array(order), np.array([tried[h] for h in order])
