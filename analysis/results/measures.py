"""Performance measures: what each tallies, how it is estimated, and how it is shown.

MEASURES lists them. A study always has those that are not `optional`, and names any others.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from analysis.results import monte_carlo, refined
from analysis.results.monte_carlo import Estimate
from analysis.results.refined import Controlled, GivenX
from analysis.results.tally import Moments, Tally
from estimators.inference.intervals import Interval
from estimators.kernels import EDGE
from estimators.types import Booleans, Floats

ERRORS, ISE = "all errors", "integrated squared errors"
"""The moments of these are in every tally."""


class Scope(Enum):
    """What a measure has one value for."""

    CELLS = auto()
    INTERVALS = auto()
    """The cells that may have an interval."""
    CURVES = auto()
    """An estimator under one rule for h, over all x. These go in integrated.csv."""


class Label(NamedTuple):
    """How a column is named, scaled and judged."""

    title: str
    in_units_of_y: bool = True
    """Or of Y^2. Ratios, shares and counts are not, and a table's scale leaves them alone."""
    spans_decades: bool = False
    """Whether it is positive, and suits a log axis."""
    ideal: float | str | None = 0.0
    """Its value for a perfect method, or the column that holds that. The nearer, the better."""


@dataclass(frozen=True)
class Layout:
    """The cells at one n, which run curve after curve."""

    truth: Floats
    """For each cell. Where the estimand does not exist it is NaN, and errors are taken from 0."""
    weights: Floats
    """For each curve and x: the rule of integration."""
    interval_cells: Floats
    interval_baselines: Floats
    """For each of those, the position among them of its baseline's cell, or -1."""
    redrawn: bool
    population_bias: Floats
    """For each cell, or 0 where it is not known."""
    erratic: Booleans
    """The cells whose variance given X cannot be averaged over a share of the replications."""

    def size(self, scope: Scope) -> int:
        sized = {Scope.CELLS: self.truth, Scope.INTERVALS: self.interval_cells}
        return len(sized.get(scope, self.weights))


@dataclass(frozen=True)
class Outcomes:
    """What some consecutive replications gave, one in each row. NaN where it does not exist."""

    layout: Layout
    first: int
    errors: Floats
    """Estimate less truth, in each cell."""
    ise: Floats
    """The integrated squared error of each curve."""
    given_x: GivenX | None
    """Where theory covers a cell."""
    intervals: Interval
    """In each cell that may have one."""
    rounding: Floats
    """How far rounding alone can move those."""

    @property
    def interval_truth(self) -> Floats:
        return np.nan_to_num(self.layout.truth[self.layout.interval_cells])


class Measure(Protocol):
    """A summary of the replications, with its Monte Carlo error."""

    label: Label
    scope: Scope
    needs_truth: bool = True
    optional: bool = False
    keeps_values: bool = False
    """Whether its memory grows with the replications."""

    def add(self, name: str, tally: Tally, outcomes: Outcomes) -> None:
        """Tally what it needs, beyond ERRORS and ISE."""
        return

    def estimate(self, name: str, tally: Tally, layout: Layout) -> Estimate: ...


@dataclass(frozen=True)
class OfErrors(Measure):
    """A function of the moments of the errors, or for curves of the integrated squared errors."""

    label: Label
    formula: Callable[[Moments], Estimate]
    scope: Scope = Scope.CELLS
    needs_truth: bool = True

    def estimate(self, name: str, tally: Tally, layout: Layout) -> Estimate:
        tallied = ISE if self.scope is Scope.CURVES else ERRORS
        return self.formula(tally.moments(tallied, layout.size(self.scope)))


@dataclass(frozen=True)
class Mean(Measure):
    """The mean of something that each replication gives."""

    label: Label
    value: Callable[[Outcomes], Floats]
    scope: Scope = Scope.CELLS
    formula: Callable[[Moments], Estimate] = monte_carlo.mean
    needs_truth: bool = True
    optional: bool = False

    def add(self, name: str, tally: Tally, outcomes: Outcomes) -> None:
        tally.add(name, self.value(outcomes))

    def estimate(self, name: str, tally: Tally, layout: Layout) -> Estimate:
        return self.formula(tally.moments(name, layout.size(self.scope)))


@dataclass(frozen=True)
class Quantile(Measure):
    """A quantile of the errors, or for curves of the integrated squared errors."""

    label: Label
    probability: float
    scope: Scope = Scope.CELLS
    of: Callable[[Floats], Floats] = np.asarray
    """What is done to them first."""
    optional = keeps_values = True

    def add(self, name: str, tally: Tally, outcomes: Outcomes) -> None:
        values = outcomes.ise if self.scope is Scope.CURVES else outcomes.errors
        tally.keep(self.scope.name, values, outcomes.first)

    def estimate(self, name: str, tally: Tally, layout: Layout) -> Estimate:
        values = tally.values(self.scope.name, layout.size(self.scope))
        return monte_carlo.quantile(self.of(values), self.probability)


@dataclass(frozen=True)
class Refined(Measure):
    """The same quantity as the measure `plain`, from what X alone decides. See `refined`."""

    label: Label
    plain: str
    draws: Callable[[GivenX, Layout], Controlled]
    scope: Scope = Scope.CELLS
    needs_truth: bool = True

    def add(self, name: str, tally: Tally, outcomes: Outcomes) -> None:
        if outcomes.given_x:
            refined.add(tally, name, self.draws(outcomes.given_x, outcomes.layout))

    def estimate(self, name: str, tally: Tally, layout: Layout) -> Estimate:
        found, rounding = self._mean_and_rounding(name, tally, layout)
        plain = MEASURES[self.plain].estimate(self.plain, tally, layout)
        return refined.settled(found, plain, rounding, layout.redrawn, self._erratic(layout))

    def _erratic(self, layout: Layout) -> Booleans:
        if self.scope is Scope.CELLS:
            return layout.erratic
        counted = layout.erratic.reshape(layout.weights.shape) & (layout.weights > 0)
        return counted.sum(axis=1) > 0

    def _mean_and_rounding(
        self, name: str, tally: Tally, layout: Layout
    ) -> tuple[Estimate, Floats]:
        found = refined.mean(tally, name, layout.size(self.scope))
        return found, 1e-13 * found.value


class RefinedBias(Refined):
    def _erratic(self, layout: Layout) -> Booleans:
        return np.zeros_like(layout.erratic)  # It needs no variance, and takes every replication.

    def _mean_and_rounding(
        self, name: str, tally: Tally, layout: Layout
    ) -> tuple[Estimate, Floats]:
        return refined.mean(tally, name, layout.size(self.scope)), EDGE * layout.truth


class RefinedVariance(Refined):
    def _mean_and_rounding(
        self, name: str, tally: Tally, layout: Layout
    ) -> tuple[Estimate, Floats]:
        (spread, error), rounding = super()._mean_and_rounding(name, tally, layout)
        bias, bias_error = refined.mean(tally, "bias_refined", len(spread))
        gap = bias - layout.population_bias
        return Estimate(
            np.maximum(spread - gap**2, 0), np.hypot(error, 2 * gap * bias_error)
        ), rounding


class SeRatio(Measure):
    """The root mean square standard error, over the standard deviation of the interval's centre."""

    label, scope = Label("S.e. / s.d.", in_units_of_y=False, ideal=1.0), Scope.INTERVALS
    needs_truth = False

    def add(self, name: str, tally: Tally, outcomes: Outcomes) -> None:
        with np.errstate(over="ignore"):
            square = outcomes.intervals.se**2
            error = np.where(
                np.isfinite(square), outcomes.intervals.centre - outcomes.interval_truth, np.nan
            )
            tally.add("centre errors", error)
            tally.add_pairs("se^2 and centre error", square, error)
            tally.add_pairs("se^2 and its square", square, error**2)

    def estimate(self, name: str, tally: Tally, layout: Layout) -> Estimate:
        size = layout.size(self.scope)
        value, error = monte_carlo.se_ratio(
            tally.moments("centre errors", size),
            tally.comoments("se^2 and centre error", size),
            tally.comoments("se^2 and its square", size),
        )
        infinite = np.isinf(tally.moments("mean_se", size).peak)
        return Estimate(np.where(infinite, np.inf, value), np.where(infinite, np.nan, error))


class RelativeLength(Measure):
    """The mean length over that of the baseline's interval, on the same samples."""

    label, scope = Label("Relative length", in_units_of_y=False), Scope.INTERVALS
    needs_truth, optional = False, True

    def add(self, name: str, tally: Tally, outcomes: Outcomes) -> None:
        length, baselines = _length(outcomes), outcomes.layout.interval_baselines
        tally.add_pairs(name, length, np.where(baselines < 0, np.nan, length[:, baselines]))

    def estimate(self, name: str, tally: Tally, layout: Layout) -> Estimate:
        return monte_carlo.ratio(tally.comoments(name, layout.size(self.scope)))


@dataclass(frozen=True)
class PartOfMise(Measure):
    """The integrated squared bias, or else the integrated variance."""

    label: Label
    part: str
    """Either "squared bias" or "variance"."""
    needs_truth: bool
    scope = Scope.CURVES

    def estimate(self, name: str, tally: Tally, layout: Layout) -> Estimate:
        groups = tally.curves(layout.weights)
        squared_bias, variance = monte_carlo.integrated_parts(groups, layout.weights)
        return {"squared bias": squared_bias, "variance": variance}[self.part]


def _root_mean_square(errors: Moments) -> Estimate:
    return monte_carlo.root(monte_carlo.mean_square(errors))


def _absolute_error(outcomes: Outcomes) -> Floats:
    return np.abs(outcomes.errors)


def _largest_error(outcomes: Outcomes) -> Floats:
    return (
        np.abs(outcomes.errors)
        .reshape(len(outcomes.errors), *outcomes.layout.weights.shape)
        .max(axis=2)
    )


def _length(outcomes: Outcomes) -> Floats:
    with np.errstate(invalid="ignore"):
        return outcomes.intervals.upper - outcomes.intervals.lower


def _holds(outcomes: Outcomes, value: Floats | float) -> Floats:
    """An interval with no width but for rounding, as without noise, holds what it touches."""
    intervals, slack = outcomes.intervals, outcomes.rounding
    inside = (intervals.lower - slack <= value) & (value <= intervals.upper + slack)
    return np.where(np.isnan(_length(outcomes)), np.nan, inside)


def _covered(outcomes: Outcomes) -> Floats:
    return _holds(outcomes, outcomes.interval_truth)


def _all_covered(outcomes: Outcomes) -> Floats:
    """For each curve. NaN unless it has an interval at every x."""
    (curves, points), cells = outcomes.layout.weights.shape, outcomes.layout.interval_cells
    covered = np.full((len(outcomes.errors), curves), np.nan)
    if len(cells):
        each = _covered(outcomes).reshape(len(covered), -1, points)
        covered[:, cells[::points] // points] = each.min(axis=2)
    return covered


def _centre_error(outcomes: Outcomes) -> Floats:
    return outcomes.intervals.centre - outcomes.interval_truth


def _excludes(value: float, outcomes: Outcomes) -> Floats:
    return 1 - _holds(outcomes, value)


REJECTION = Label("Rejection rate", in_units_of_y=False, ideal=None)


def rejection_rate(null_value: float) -> Measure:
    """The share of intervals that exclude a value: the size or the power of their test."""
    excludes = partial(_excludes, null_value)
    return Mean(REJECTION, excludes, Scope.INTERVALS, monte_carlo.share, needs_truth=False)


MEASURES: dict[str, Measure] = {
    "bias": OfErrors(Label("Bias"), monte_carlo.mean),
    "variance": OfErrors(
        Label("Variance", spans_decades=True), monte_carlo.variance, needs_truth=False
    ),
    "mse": OfErrors(Label("MSE", spans_decades=True), monte_carlo.mean_square),
    "bias_refined": RefinedBias(Label("Refined bias"), "bias", lambda given, _: given.mean),
    "variance_refined": RefinedVariance(
        Label("Refined variance", spans_decades=True),
        "variance",
        lambda given, _: given.spread,
        needs_truth=False,
    ),
    "mse_refined": Refined(
        Label("Refined MSE", spans_decades=True), "mse", lambda given, _: given.square
    ),
    "coverage": Mean(
        Label("Coverage", in_units_of_y=False, ideal="level"),
        _covered,
        Scope.INTERVALS,
        monte_carlo.share,
    ),
    "length": Mean(Label("Length"), _length, Scope.INTERVALS, needs_truth=False),
    "mean_se": Mean(
        Label("Mean s.e.", ideal=None),
        lambda outcomes: outcomes.intervals.se,
        Scope.INTERVALS,
        needs_truth=False,
    ),
    "se_ratio": SeRatio(),
    "integrated_squared_bias": PartOfMise(
        Label("Squared bias", spans_decades=True), "squared bias", needs_truth=True
    ),
    "integrated_variance": PartOfMise(
        Label("Variance", spans_decades=True), "variance", needs_truth=False
    ),
    "mise": OfErrors(Label("MISE", spans_decades=True), monte_carlo.mean, Scope.CURVES),
    "mise_refined": Refined(
        Label("Refined MISE", spans_decades=True),
        "mise",
        lambda given, layout: given.square.integrals(layout.weights),
        Scope.CURVES,
    ),
    "band_coverage": Mean(
        Label("Band coverage", in_units_of_y=False, ideal=None),
        _all_covered,
        Scope.CURVES,
        monte_carlo.share,
    ),
    "rmse": OfErrors(Label("RMSE", spans_decades=True), _root_mean_square),
    "mae": Mean(Label("MAE", spans_decades=True), _absolute_error, optional=True),
    "centre_bias": Mean(Label("Bias of the centre"), _centre_error, Scope.INTERVALS, optional=True),
    "relative_length": RelativeLength(),
    "median_bias": Quantile(Label("Median bias"), 0.5),
    "median_absolute_error": Quantile(Label("Median absolute error"), 0.5, of=np.abs),
    "median_ise": Quantile(Label("Median ISE", spans_decades=True), 0.5, Scope.CURVES),
    "max_error": Mean(Label("Largest error"), _largest_error, Scope.CURVES, optional=True),
}
