"""Selectors that search for the h with the least score."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import overload

from estimators.bandwidths.tuning import Bandwidth, NoBandwidthError, Tuning
from estimators.compiled import Floats, Index, compiled, helper
from estimators.fast.in_sample import Errors, OwnFits, errors_at, workspace
from estimators.fast.search_steps import Span, next_trials


class OfErrors(NamedTuple):
    """A criterion that is a formula in the errors of a sample's own fits, and so is compiled."""

    fits: OwnFits
    formula: Callable[[Errors], float]


Criterion = OfErrors | Callable[[Floats], Floats]
"""Gives the score of each h. It is NaN if that h leaves a point without the fit that it needs."""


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
        among: Floats | Span | None = tuning.candidates
        if among is None:
            ends = tuning.search_range(held_out, held_out or tuning.degree > 0)
            among = Span(*ends, tuning.kernel.gaussian)
        return minimise(name, self.criterion(tuning), among, self.from_variance(tuning.rounding))


def minimise(name: str, criterion: Criterion, among: Floats | Span, rounding: float) -> Bandwidth:
    """The best h among some candidates, or within a span.

    Scores at or under `rounding` count as perfect, and the widest h that has one is taken.
    """
    plan = (
        (among.grid(), among.origin, among.finest_step)
        if isinstance(among, Span)
        else (among, 0.0, 0.0)
    )
    if isinstance(criterion, OfErrors):
        h, scores = _search(criterion.fits, _machine_code(criterion.formula), *plan, rounding)
    else:
        h, scores = _search.py_func(criterion, None, *plan, rounding)  # type: ignore[attr-defined]
    (defined,) = (scores < np.inf).nonzero()
    if not len(defined):
        raise NoBandwidthError(
            f"{name}: no h from {h[0]:.4g} to {h[-1]:.4g} gives every point that is scored a fit"
        )
    best = scores.argmin()
    if perfect := bool(scores[best] <= rounding):
        best = np.flatnonzero(scores <= rounding)[-1]
    on_edge = best in (defined[0], defined[-1])
    scores[scores == np.inf] = np.nan
    return Bandwidth(float(h[best]), name, h, scores, on_edge, perfect and on_edge)


@compiled
def _search(
    fits: Any, formula: Any, trials: Floats, origin: float, finest: float, rounding: float
) -> tuple[Floats, Floats]:
    """Return each h that was tried, in rising order, and its score.

    If `finest` is 0, only `trials` are scored. For a criterion written in Python this function
    runs uncompiled, and `fits` is that criterion.
    """
    h, scores = _merged(trials[:0], trials[:0], trials, _score(fits, formula, trials))
    parabolas: Index = np.int64(0)
    while finest > 0 and rounding < scores.min() < np.inf:
        trials, parabolas = next_trials(h, scores, origin, finest, parabolas)
        if not len(trials):
            break
        h, scores = _merged(h, scores, trials, _score(fits, formula, trials))
    return h, scores


def _score(fits: Any, formula: Any, trials: Floats) -> Floats:
    """In Python, `fits` is the criterion itself. Compiled code takes `_score_errors` instead."""
    return fits(trials)


def _score_errors(fits: OwnFits, formula: Any, trials: Floats) -> Floats:
    scores, work = np.empty(len(trials)), workspace(fits)
    for k, h in enumerate(trials):
        scores[k] = formula(*errors_at(fits, h, work))
    return scores


overload(_score, strict=False)(lambda *_: _score_errors)


@cache
def _machine_code(formula: Callable[[Errors], float]) -> Any:
    """Passed by its address, so that one compiled search serves every formula."""
    helper(formula)
    signature = numba.float64(*[numba.float64] * len(Errors._fields))
    return numba.cfunc(signature)(lambda a, b, c, d: formula(Errors(a, b, c, d)))


@compiled
def _merged(h: Floats, scores: Floats, more_h: Floats, more: Floats) -> tuple[Floats, Floats]:
    """Both are in rising order of h. A score of NaN becomes infinite."""
    all_h, all_scores = np.empty(len(h) + len(more)), np.empty(len(h) + len(more))
    old = new = 0
    for k in range(len(all_h)):
        if new == len(more) or (old < len(h) and h[old] <= more_h[new]):
            all_h[k], all_scores[k], old = h[old], scores[old], old + 1
        else:
            all_h[k], all_scores[k] = more_h[new], np.inf if np.isnan(more[new]) else more[new]
            new += 1
    return all_h, all_scores
