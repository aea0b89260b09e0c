"""The flat list of cells (estimator, n, x, h), and which of them are compared with which."""

from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from analysis.errors import StudyError
from analysis.theory.leading import limit, optimal_bandwidth, optimal_integrated_bandwidth
from analysis.theory.model import Model
from estimators.compiled import Booleans, Floats, Integers
from estimators.kernels import EDGE
from sim.study.axes import OPTIMA, Rule
from sim.study.estimators import Estimator


@dataclass(frozen=True, eq=False)
class Curve:
    """One estimator under one rule for h, at every x: a run of cells."""

    estimator: Estimator
    rule: str
    first: int
    x: Floats
    h: Floats
    """NaN where it is chosen in each replication."""
    truth: Floats

    @property
    def cells(self) -> slice:
        return slice(self.first, self.first + len(self.x))

    @cached_property
    def chosen(self) -> bool:
        return bool(np.isnan(self.h[0]))

    @property
    def linear(self) -> bool:
        """Whether it is a built-in fit at a fixed h: linear in Y, and so covered by theory."""
        return not self.chosen and self.estimator.function is None

    @property
    def detailed(self) -> bool:
        """Whether it may have an interval or a varying h, which needs work on each sample."""
        return not self.linear or self.estimator.interval is not None

    @cached_property
    def windows(self) -> Floats:
        return self.estimator.smoother.kernel.windows(self.x, self.h, self.estimator.smoother.side)

    @cached_property
    def weights(self) -> Floats:
        """The trapezoid rule on x."""
        order, weights = np.argsort(self.x), np.empty(len(self.x))
        steps = np.diff(self.x[order])
        weights[order] = (np.append(steps, 0) + np.append(0, steps)) / 2
        return weights


@dataclass(frozen=True, eq=False)
class Cells:
    """All cells of one n. Cell k of every curve comes from the same rule for x."""

    n: int
    curves: list[Curve]
    x_rules: list[str]
    baseline: str

    def __len__(self) -> int:
        return len(self.curves) * len(self.x_rules)

    def each(self, attribute: str) -> Any:
        """An attribute that is one value for a curve, for each cell."""
        return np.repeat([attrgetter(attribute)(curve) for curve in self.curves], len(self.x_rules))

    def joined(self, attribute: str) -> Floats:
        """An attribute that is an array for a curve, for each cell."""
        return np.concatenate([getattr(curve, attribute) for curve in self.curves])

    @cached_property
    def compared(self) -> list[tuple[Curve, Curve]]:
        """Each curve with its baseline's: the one with the same rule for h, if there is one.

        An h that is chosen, or is an estimator's only one, meets every h of the other. Where the
        baseline has another estimand, the first estimator with this one stands in.
        """
        by_name: dict[str, dict[str, Curve]] = {self.baseline: {}}
        for curve in self.curves:
            by_name.setdefault(curve.estimator.name, {})[curve.rule] = curve
        pairs = []
        for curve in self.curves:
            own = by_name[curve.estimator.name]
            for rivals in by_name.values():
                if rivals is own:
                    break
                if curve.rule in rivals and not curve.chosen:
                    candidates = [c for c in rivals.values() if c.rule == curve.rule or c.chosen]
                else:
                    every = curve.chosen or len(own) == 1 or len(rivals) == 1
                    candidates = [c for c in rivals.values() if every or c.chosen]
                if found := [c for c in candidates if self._same_estimand(curve, c).any()]:
                    pairs += [(curve, other) for other in found]
                    break
        return pairs

    @cached_property
    def pair_count(self) -> int:
        return sum(int(self._same_estimand(*pair).sum()) for pair in self.compared)

    @cached_property
    def pairs(self) -> Integers:
        """Rows (cell, its baseline's cell)."""
        parts = [
            np.flatnonzero(self._same_estimand(curve, other))[:, None] + [curve.first, other.first]
            for curve, other in self.compared
        ]
        return np.concatenate([np.empty((0, 2), np.int64), *parts])

    def fixed_rivals(self, curve: Curve) -> list[Curve]:
        """The curves at fixed h against whose best a chosen h is judged: the same fit, if any."""
        if not curve.chosen:
            return []
        fixed = [c for c in self.curves if not c.chosen and self._same_estimand(curve, c).all()]
        same = [
            other
            for other in fixed
            if other.estimator.smoother == curve.estimator.smoother
            and other.estimator.settings.get("_target_") == curve.estimator.settings.get("_target_")
        ]
        return same or fixed

    @cached_property
    def curve_pairs(self) -> list[tuple[Curve, Curve]]:
        """The pairs whose integrated squared errors are tallied together."""
        pairs = [(a, b) for a, b in self.compared if self._same_estimand(a, b).all()]
        pairs += [(curve, rival) for curve in self.curves for rival in self.fixed_rivals(curve)]
        return list(dict.fromkeys(pairs)) if len(self.x_rules) > 1 else []

    @staticmethod
    def _same_estimand(a: Curve, b: Curve) -> Booleans:
        if a.estimator.smoother.derivative != b.estimator.smoother.derivative:
            return np.zeros(len(a.x), dtype=bool)
        same = a.x == b.x
        if a.estimator.smoother.side != b.estimator.smoother.side:
            same &= np.isclose(a.truth, b.truth, rtol=1e-12, atol=1e-14)
        return same & ~np.isnan(a.truth)


def build_cells(
    model: Model, estimators: list[Estimator], n: int, points: list[Rule], baseline: str
) -> Cells:
    fixed = np.array([rule.formulas[0].constant for rule in points], dtype=float)
    curves: list[Curve] = []
    for estimator in estimators:
        key = f"estimators.{estimator.name}.h" if "h" in estimator.settings else "h"
        for rule in estimator.h:
            if not rule.formulas and np.isnan(fixed).any():
                raise StudyError(f"x: a formula in h needs a fixed h, not {rule.text}")
            if not rule.formulas:
                _within_support(model, fixed)
            h = estimator.h_scale * _bandwidths(key, model, estimator, rule, n, fixed)
            for value in h[(h < 1e-12 * model.spread) | (h > 1e12 * model.spread)]:
                raise StudyError(
                    f"{key}: {value:g} is past the limits of 1e-12 to 1e12 times the spread of X"
                )
            x = fixed.copy()
            for k in np.flatnonzero(np.isnan(fixed)):
                x[k] = points[k].values(h[k])[0]
            x = _within_support(model, x)
            truth = model.truth(x, estimator.smoother.derivative, estimator.smoother.side)
            curves.append(Curve(estimator, rule.text, len(curves) * len(x), x, h, truth))
    return Cells(n, curves, [rule.text for rule in points], baseline)


def _bandwidths(
    key: str, model: Model, estimator: Estimator, rule: Rule, n: int, x: Floats
) -> Floats:
    if rule.text in OPTIMA:
        return _optimal(key, model, estimator, rule.text, n, x)
    if not rule.formulas:
        return np.full(len(x), np.nan)
    h = rule.values(n)
    if rule.text == "per_x" and len(h) != len(x):
        raise StudyError(f"{key}.per_x: lists {len(h)} bandwidths for {len(x)} values of x")
    for value in h[~((h > 0) & np.isfinite(h))]:
        raise StudyError(f"{key}: must be positive and finite, not {value:g}")
    return np.broadcast_to(h, x.shape)


def _optimal(key: str, model: Model, estimator: Estimator, kind: str, n: int, x: Floats) -> Floats:
    why = "the leading bias or variance is 0, or does not exist"
    if estimator.smoother.derivative > estimator.smoother.degree:
        raise StudyError(f"{key}: {kind} needs a degree of at least the derivative's order")
    if kind == "optimal":
        h = optimal_bandwidth(limit(model, estimator.smoother, x), estimator.smoother.derivative, n)
        for point in x[np.isnan(h)]:
            raise StudyError(f"{key}: no h is optimal for {estimator.name} at x = {point:g}: {why}")
        return h
    if len(x) == 1 and np.isinf([model.design.lower, model.design.upper]).any():
        raise StudyError(f"{key}: optimal_integrated needs a grid of x, or a bounded support")
    best = optimal_integrated_bandwidth(model, estimator.smoother, np.sort(x), n)
    if np.isnan(best):
        raise StudyError(f"{key}: no h is optimal for {estimator.name} over x: {why}")
    return np.full(len(x), best)


def _within_support(model: Model, x: Floats) -> Floats:
    lower, upper = model.design.lower, model.design.upper
    inside = np.clip(x, lower, upper)
    for point in x[~(np.abs(inside - x) <= EDGE * np.abs(x)) | np.isinf(x)]:
        raise StudyError(f"x: {point:g} lies outside the design's support [{lower:g}, {upper:g}]")
    return inside
