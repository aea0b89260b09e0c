"""Selectors that search for the h with the least score."""

import math
from bisect import bisect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from estimators.bandwidths.tuning import Bandwidth, NoBandwidthError, Tuning
from estimators.compiled import Floats, compiled, inlined

Criterion = Callable[[list[float]], Iterable[float]]
"""The score of each h. It is NaN if that h leaves a point without the fit that it needs."""

_FIRST_STEP = 1.75
_CAUTION = 4.0
"""Between two h, a score may bend this many times as sharply as it does around them."""
_TOLERANCE, _MOST_STEPS = 1e-4, 20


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


class Span(NamedTuple):
    """The h among which to search."""

    least: float
    most: float
    smooth: bool
    """Whether the kernel has no edge, so that scores have no kinks."""

    @property
    def origin(self) -> float:
        """Steps are ratios of h less this. Just above the least h, a point enters some window with
        next to no weight and the score changes fast, so there they must be finer."""
        return 0.0 if self.smooth else 0.9 * self.least

    @property
    def finest_step(self) -> float:
        return 1.16 if self.smooth else 1.02

    def grid(self) -> list[float]:
        first, last = self.least - self.origin, self.most - self.origin
        steps = max(math.ceil(math.log(last / first, _FIRST_STEP)), 6)
        inner = [self.origin + first * (last / first) ** (k / steps) for k in range(1, steps)]
        return [self.least, *inner, self.most]


def minimise(name: str, score: Criterion, among: Floats | Span, rounding: float) -> Bandwidth:
    """The best h among some candidates, or within a span.

    Scores at or under `rounding` count as perfect, and the widest h that has one is taken.
    """
    curve = _Curve(score)
    curve.add(among.grid() if isinstance(among, Span) else among.tolist())
    if isinstance(among, Span) and rounding < min(curve.scores) < np.inf:
        steps = among.origin, among.finest_step
        while trials := _worth_trying(np.array(curve.h), np.array(curve.scores), *steps).tolist():
            curve.add(trials)
        _close_in(curve)
    h, scores = curve.h, curve.scores
    defined = [k for k, value in enumerate(scores) if value < np.inf]
    if not defined:
        raise NoBandwidthError(
            f"{name}: no h from {h[0]:.4g} to {h[-1]:.4g} gives every point that is scored a fit"
        )
    perfect = [k for k in defined if scores[k] <= rounding]
    best = perfect[-1] if perfect else curve.best()
    on_edge = best in (defined[0], defined[-1])
    shown = np.array([value if value < np.inf else np.nan for value in scores])
    return Bandwidth(h[best], name, np.array(h), shown, on_edge, bool(perfect) and on_edge)


class _Curve:
    """The scores so far, in rising order of h. One that does not exist is infinite."""

    def __init__(self, score: Criterion) -> None:
        self.score = score
        self.h: list[float] = []
        self.scores: list[float] = []

    def add(self, trials: list[float]) -> None:
        for h, value in zip(trials, self.score(trials)):
            position = bisect(self.h, h)
            self.h.insert(position, h)
            self.scores.insert(position, np.inf if math.isnan(value) else value)

    def best(self) -> int:
        return self.scores.index(min(self.scores))


@compiled
def _worth_trying(h: Floats, scores: Floats, origin: float, finest: float) -> Floats:
    """The middle of each gap in which the score could fall below the least so far."""
    t, least = np.empty(len(h)), np.inf
    for k in range(len(h)):
        t[k], least = math.log(h[k] - origin), min(least, scores[k])
    trials, count = np.empty(len(h)), 0
    for k in range(len(h) - 1):
        if t[k + 1] - t[k] > math.log(finest) and _floor(t, scores, k) < least:
            trials[count], count = origin + math.exp((t[k] + t[k + 1]) / 2), count + 1
    return trials[:count]


@inlined
def _floor(t: Floats, scores: Floats, k: int) -> float:
    """How low the score may be between t[k] and t[k + 1]: the least of a parabola through both."""
    low, high = min(scores[k], scores[k + 1]), max(scores[k], scores[k + 1])
    curvature, seen = 0.0, False
    for j in range(max(k, 1), min(k + 2, len(t) - 1)):
        before = (scores[j] - scores[j - 1]) / (t[j] - t[j - 1])
        after = (scores[j + 1] - scores[j]) / (t[j + 1] - t[j])
        if np.isfinite(after - before):
            curvature, seen = max(curvature, abs(after - before) / (t[j + 1] - t[j - 1])), True
    bend = _CAUTION * curvature * (t[k + 1] - t[k]) ** 2 if seen else np.inf
    if high == np.inf or not seen:
        return low - bend
    return low - (bend - (high - low)) ** 2 / (4 * bend) if bend > high - low else low


def _close_in(curve: _Curve) -> None:
    """On the least score, by the vertex of the parabola through it and its two neighbours.

    Where there is none, at the least h or beside an h that has no score, that gap is narrowed.
    """
    for _ in range(_MOST_STEPS):
        if (k := curve.best()) == 0 and curve.h[1] > (1 + 10 * _TOLERANCE) * curve.h[0]:
            curve.add([curve.h[0] + (curve.h[1] - curve.h[0]) / 4])
            continue
        if not 0 < k < len(curve.h) - 1:
            return
        (a, b, c), (before, least, after) = curve.h[k - 1 : k + 2], curve.scores[k - 1 : k + 2]
        left, right = (b - a) * (after - least), (c - b) * (before - least)
        if left + right == np.inf:
            trial = (b + (a if before == np.inf else c)) / 2
        else:
            trial = b + ((c - b) * right - (b - a) * left) / (2 * (left + right))
        if abs(trial - b) > 1e-3 * _TOLERANCE * b:
            curve.add([trial])
        if abs(trial - b) < _TOLERANCE * b:
            return
