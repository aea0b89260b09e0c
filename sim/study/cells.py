"""The flat list of cells (estimator, n, x, h), and which of them are compared with which."""

from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from analysis.errors import StudyError, blaming
from analysis.results.measures import Layout, Measure, Refined, Scope
from analysis.results.targets import same_target
from analysis.theory.model import Domain
from estimators.compiled import Booleans, Floats, Integers
from estimators.inference.intervals import Interval
from estimators.kernels import EDGE
from estimators.sample import Data
from sim.data.source import Source
from sim.formulas.parser import Formula
from sim.study.axes import Entry
from sim.study.bandwidths.rule import LIMITS, BandwidthRule, Plan, past_limits
from sim.study.estimators import Estimator
from sim.study.integration import Weight, integration_rule


@dataclass(frozen=True, eq=False)
class Curve:
    """One estimator under one rule for h, at every x: a run of cells."""

    estimator: Estimator
    rule: BandwidthRule
    first: int
    x: Floats
    h: Floats
    """NaN where it is chosen in each replication."""
    truth: Floats
    weights: Floats
    """The rule of integration over x."""
    h_scale: float
    pilot: Formula | None
    """The b that its estimator gives, as a formula in h."""

    @property
    def cells(self) -> slice:
        return slice(self.first, self.first + len(self.x))

    @property
    def linear(self) -> bool:
        """Whether it is a built-in fit at a fixed h, which is linear in Y, as theory needs."""
        return not self.rule.chosen and self.estimator.function is None

    @property
    def detailed(self) -> bool:
        """Whether it may have an interval or a varying h, which needs work on each sample."""
        return not self.linear or self.estimator.interval is not None

    def windows(self, side: int) -> Floats:
        return self.estimator.smoother.kernel.windows(self.x, self.h, side)

    def interval(self, data: Data, h: Floats, chosen_b: Floats | None = None) -> Interval:
        """On a sorted sample in each row. The pilot is the estimator's, or any that came with h."""
        assert self.estimator.interval
        b = self.pilot(h) if self.pilot else chosen_b
        return self.estimator.interval.on_samples(data, self.estimator.smoother, self.x, h, b)


@dataclass(frozen=True, eq=False)
class Cells:
    """All cells of one n. Cell k of every curve comes from the same rule for x."""

    n: int
    curves: list[Curve]
    x_rules: list[str]
    baseline: str
    source: Source
    weight: Weight

    def __len__(self) -> int:
        return len(self.curves) * len(self.x_rules)

    def each(self, attribute: str) -> Any:
        """An attribute that is one value for a curve, for each cell."""
        return np.repeat([attrgetter(attribute)(curve) for curve in self.curves], len(self.x_rules))

    def joined(self, attribute: str) -> Floats:
        """An attribute that is an array for a curve, for each cell."""
        return np.concatenate([getattr(curve, attribute) for curve in self.curves])

    @cached_property
    def layout(self) -> Layout:
        weights = np.array([curve.weights for curve in self.curves])
        redrawn = self.source.model is None or self.source.model.redrawn
        detailed = np.flatnonzero(self.each("detailed"))
        position = np.full(len(self), -1)
        position[detailed] = np.arange(len(detailed))
        baselines = np.concatenate([self._yardsticks(c, position) for c in self.curves])[detailed]
        unknown = {"population_bias": np.zeros(len(self)), "erratic": np.zeros(len(self), bool)}
        return Layout(self.joined("truth"), weights, detailed, baselines, redrawn, **unknown)

    def _yardsticks(self, curve: Curve, position: Integers) -> Integers:
        """Return the `position` of the one cell against which each of a curve's is measured, or -1.

        That is the baseline's cell at the same h, or at its only h.
        """
        found = np.full(len(curve.x), -1)
        for rivals in self._by_estimator.values() if curve.detailed else ():
            if any(self._same_estimand(curve, other).any() for other in rivals.values()):
                only = next(iter(rivals.values())) if len(rivals) == 1 else None
                if other := rivals.get(curve.rule.text, only):
                    found = np.where(self._same_estimand(curve, other), position[other.cells], -1)
                break
        return found

    @cached_property
    def _by_estimator(self) -> dict[str, dict[str, Curve]]:
        """Each estimator's curves by their rule for h, with the baseline first."""
        by_name: dict[str, dict[str, Curve]] = {self.baseline: {}}
        for curve in self.curves:
            by_name.setdefault(curve.estimator.name, {})[curve.rule.text] = curve
        return by_name

    def having(self, measure: Measure) -> Booleans:
        """The cells that can have a measure of cells."""
        has_it = ~np.isnan(self.layout.truth) | (not measure.needs_truth)
        if isinstance(measure, Refined):
            model = self.source.model
            is_known = model and (measure.plain == "bias" or model.dependence.acts_as_independent)
            return has_it & self.each("linear") & bool(is_known)
        if measure.scope is Scope.INTERVALS:
            giving = [bool(c.estimator.interval or c.estimator.function) for c in self.curves]
            return has_it & np.repeat(giving, len(self.x_rules))
        return has_it

    @cached_property
    def compared(self) -> list[tuple[Curve, Curve]]:
        """Each curve with its baseline's: the one with the same rule for h, if there is one.

        An h that is chosen, or is an estimator's only one, meets every h of the other. Where the
        baseline has another estimand, the first estimator with this one stands in.
        """
        by_name, pairs = self._by_estimator, []
        for curve in self.curves:
            own, rule = by_name[curve.estimator.name], curve.rule
            for rivals in by_name.values():
                if rivals is own:
                    break
                single = rule.text not in rivals and 1 in (len(own), len(rivals))
                found = [
                    other
                    for text, other in rivals.items()
                    if (text == rule.text or single or rule.chosen or other.rule.chosen)
                    and self._same_estimand(curve, other).any()
                ]
                if found:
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
        if not curve.rule.chosen:
            return []
        fixed = [
            c for c in self.curves if not c.rule.chosen and self._same_estimand(curve, c).all()
        ]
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
        key, other_key = a.estimator.estimand.key, b.estimator.estimand.key
        return same_target(key, a.truth, other_key, b.truth) & (a.x == b.x)


def build_cells(
    source: Source,
    estimators: list[Estimator],
    n: int,
    points: list[Entry],
    baseline: str,
    weight: Weight,
) -> Cells:
    fixed = np.array([point.formula.constant for point in points], dtype=float)
    curves: list[Curve] = []
    for estimator in estimators:
        key = f"estimators.{estimator.name}.h" if "h" in estimator.settings else "h"
        truths: dict[bytes, Floats] = {}
        scale, pilot = estimator.h_scale.at(n), None
        if not 0 < scale < np.inf:
            raise StudyError(
                f"estimators.{estimator.name}.h_scale: must be positive, not {scale:g}"
            )
        if estimator.interval:
            with blaming(f"estimators.{estimator.name}"):
                estimator.interval.check(estimator.smoother, len(points))
                pilot = estimator.interval.pilot(n)
        for rule in estimator.h:
            if rule.needs_x and np.isnan(fixed).any():
                raise StudyError(f"x: a formula in h needs a fixed h, not {rule.text}")
            if rule.needs_x:
                _within_support(source.domain, fixed)
            with blaming(key):
                plan = Plan(estimator.name, estimator.smoother, source.model, n, fixed, weight)
                h = scale * rule.planned(plan)
                if len(extreme := h[past_limits(h, source.domain)]):
                    raise ValueError(f"{extreme[0]:g} is past {LIMITS}")
            b = pilot(np.nan_to_num(h, nan=source.domain.spread)) if pilot else h[:0]
            if len(extreme := b[np.isnan(b) | past_limits(b, source.domain)]):
                raise StudyError(f"estimators.{estimator.name}.b: {extreme[0]:g} is past {LIMITS}")
            x = fixed.copy()
            for k in np.flatnonzero(np.isnan(fixed)):
                x[k] = points[k].formula.at(h[k])
            x = _within_support(source.domain, x)
            if x.tobytes() not in truths:
                with blaming(f"estimators.{estimator.name}"):
                    truths[x.tobytes()] = estimator.estimand.truth(source, x)
            truth, rule_of_x = truths[x.tobytes()], integration_rule(x, weight)
            if rule.needs_truth and len(lacking := x[np.isnan(truth)]):
                raise StudyError(
                    f"{key}: {rule.text} needs the truth, and there is none at x = {lacking[0]:g}"
                )
            first = len(curves) * len(x)
            curves.append(Curve(estimator, rule, first, x, h, truth, rule_of_x, scale, pilot))
    return Cells(n, curves, [point.text for point in points], baseline, source, weight)


def _within_support(domain: Domain, x: Floats) -> Floats:
    lower, upper = domain.lower, domain.upper
    inside = np.clip(x, lower, upper)
    with np.errstate(invalid="ignore"):
        outside = x[~(np.abs(inside - x) <= EDGE * np.abs(x)) | np.isinf(x)]
    if len(outside):
        raise StudyError(f"x: {outside[0]:g} lies outside the support [{lower:g}, {upper:g}]")
    return inside
