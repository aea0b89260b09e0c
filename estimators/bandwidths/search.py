"""Selectors that search for the h with the least score."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from estimators.bandwidths.tuning import Bandwidth, NoBandwidthError, Tuning
from estimators.compiled import Floats

Criterion = Callable[[float], float]
"""The score of an h. It is NaN if that h leaves a point without the fit that it needs."""

_GRID_RATIO = 1.15
_REFINED_MINIMA = 3
_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Search:
    """A selector that minimises a criterion of the fit of m itself."""

    description: str
    criterion: Callable[[Tuning], Criterion]
    held_out: bool = False
    """Whether each point is fitted without its own row."""
    from_variance: Callable[[float], float] = float
    """The score of a fit whose residuals have this mean square, and which costs nothing."""
    options: tuple[str, ...] = ("trim", "candidates")
    estimands, per_point = ("value",), False

    def refusal(self, degree: int, derivative: int) -> str | None:
        return "for m itself" if derivative else None

    def choose(self, tuning: Tuning, name: str) -> Bandwidth:
        # A point that is interpolated has no residual, and so is as good as skipped. With no trim
        # that must be allowed, or the most isolated points would set the range.
        held_out = self.held_out or tuning.trim > 0
        grid = tuning.candidates
        if grid is None:
            grid = search_grid(*tuning.search_range(held_out, held_out or tuning.degree > 0))
        score, rounding = self.criterion(tuning), self.from_variance(tuning.rounding)
        return minimise(name, score, grid, tuning.candidates is None, rounding)


def search_grid(least: float, most: float) -> Floats:
    return np.geomspace(least, most, max(int(np.log(most / least) / np.log(_GRID_RATIO)), 8))


def minimise(name: str, score: Criterion, grid: Floats, refine: bool, rounding: float) -> Bandwidth:
    """The best h on a rising grid, or near it. Scores at or under `rounding` count as perfect, and
    the widest h that has one is taken."""
    tried = {h: score(h) for h in grid.tolist()}
    if refine:
        _close_in(score, tried, rounding)
    candidates, scores = np.array(sorted(tried.items())).T
    defined = np.flatnonzero(~np.isnan(scores))
    if not len(defined):
        raise NoBandwidthError(
            f"{name}: no h from {grid[0]:.4g} to {grid[-1]:.4g} gives every point that is scored "
            "a fit"
        )
    perfect = np.flatnonzero(scores <= rounding)
    best = perfect[-1] if len(perfect) else np.nanargmin(scores)
    on_edge = best in (defined[0], defined[-1])
    capped = bool(len(perfect)) and on_edge
    return Bandwidth(float(candidates[best]), name, candidates, scores, on_edge, capped)


def _close_in(score: Criterion, tried: dict[float, float], rounding: float) -> None:
    """Add to the scores on a grid those that narrow down its lowest local minima."""
    grid, coarse = list(tried), np.nan_to_num(list(tried.values()), nan=np.inf, posinf=np.inf)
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

    if len(minima) and coarse.min() > rounding:
        ends = [grid[0], *grid, grid[-1]]
        lowest = minima[np.argsort(coarse[minima])[:_REFINED_MINIMA]]
        brackets = [narrow(ends[i], ends[i + 1], ends[i + 2], 0.02) for i in lowest]
        narrow(*min(brackets, key=lambda bracket: value(bracket[1])), _TOLERANCE)
