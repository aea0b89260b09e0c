"""Turn a chunk of replications into its tally. This is all that a worker does."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from analysis.errors import StudyError
from analysis.results import refined
from analysis.results.columns import is_taken
from analysis.results.measures import ERRORS, ISE, Draws, Layout, Measure, Scope
from analysis.results.refined import Controlled, GivenX
from analysis.results.tally import Tally
from analysis.theory.population import Population, total
from estimators.compiled import Floats, Integers
from estimators.inference.intervals import Interval
from estimators.sample import common_level
from sim.data.sorting import SortedBatch
from sim.data.source import Rounding
from sim.data.streams import Batch, Streams, chunk_length
from sim.engine.conditional import rows_with_variance
from sim.engine.curve_fits import CurveFits
from sim.engine.fixed_intervals import FixedIntervals
from sim.engine.general import Problems, SlowFits
from sim.engine.planned import LinearFits
from sim.engine.planned_fits import Estimates
from sim.engine.user_fits import FURTHER, OF_INTERVAL
from sim.study.cells import Cells, Curve
from sim.user.functions import UserFunction

DIFFERENCES, PAIRED_ISE = "paired differences", "paired integrated squared errors"
"""Names in a tally, for each pair of cells and each pair of curves."""
REFINED_DIFFERENCES = {"bias": "refined differences in bias", "mse": "refined differences in MSE"}
RETURNED = "returned "
"""In front of the names of the chosen h, and of whatever else fits return."""

_BATCH_NUMBERS = 2**17
"""Samples are drawn in batches of about this size, which stay in the cache. Their estimates are
gathered into blocks of about this size, and tallied a block at a time."""


class Order(NamedTuple):
    """What a worker is asked for: the first `length` replications of a chunk."""

    chunk: int
    length: int
    known: dict[int, CurveFits]
    """Slow fits that need not be made again, by the first cell of their curve."""


@dataclass
class Chunk:
    """What a worker sends back."""

    index: int
    count: int
    tally: Tally
    problems: Problems
    estimates: dict[str, Floats]
    """If they are kept: each replication's estimate in each cell, and the like."""
    fits: dict[int, CurveFits]
    """If they are kept: those of each slow curve, by its first cell."""


@dataclass(eq=False)
class Engine:
    """Runs the cells of one n."""

    seed: int
    cells: Cells
    populations: dict[Curve, list[Population]]
    measures: dict[str, Measure]
    functions: list[UserFunction]
    keep_estimates: bool = False
    keep_fits: bool = False

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Leave the plans behind: a worker builds them faster than they travel."""
        return Engine, tuple(getattr(self, field.name) for field in fields(self))

    def run(self, order: Order) -> Chunk:
        index, count, known = order
        first, tally, estimates = index * chunk_length(self.cells.n), Tally(), {}
        slow = SlowFits(self.detailed, self._streams, known, self.keep_fits)
        most = max(min(_BATCH_NUMBERS // len(self.cells), count), 1)
        per_batch = max(min(_BATCH_NUMBERS // self.cells.n, most), 1)
        per_block = count if most == count else most // per_batch * per_batch
        batches = self._streams.batches(index, count, per_batch)
        buffers = np.full((3, per_block, self._linear.width), np.nan)
        scratch = self._linear.workspace()
        for start in range(0, count, per_block):
            out = Estimates(*buffers[:, : count - start])
            block = islice(batches, math.ceil(per_block / per_batch))
            errors, given, returned = self._fit_block(block, first + start, scratch, out, slow)
            ise = self._add(tally, first + start, errors, given, returned)
            if self.keep_estimates:
                columns = self._long_form(errors, returned)
                if ise.size:
                    columns["ise"] = np.repeat(ise, len(self.cells.x_rules), axis=1)
                for key, values in columns.items():
                    if key not in estimates:
                        estimates[key] = np.empty((count, len(self.cells)))
                    estimates[key][start : start + len(values)] = values
        return Chunk(index, count, tally, slow.problems(), estimates, slow.kept())

    def replay(self, replication: int) -> dict[str, Floats]:
        """One replication's estimates. An exception in a user's function is not caught."""
        batch = self._streams.replication(replication)
        out = Estimates(*np.full((3, 1, self._linear.width), np.nan))
        slow = SlowFits(self.detailed, self._streams, {}, forgive=False)
        scratch = self._linear.workspace()
        errors, _, returned = self._fit_block([batch], replication, scratch, out, slow)
        further = [key for key in returned if key.startswith(FURTHER)]
        return self._long_form(errors, returned, *further)

    @cached_property
    def detailed(self) -> list[Curve]:
        return [curve for curve in self.cells.curves if curve.detailed]

    @cached_property
    def _streams(self) -> Streams:
        return self.cells.source.streams(self.seed, self.cells.n)

    @cached_property
    def _linear(self) -> LinearFits:
        return LinearFits(self.cells, self.populations, self._span, self.level)

    @cached_property
    def _fixed_intervals(self) -> list[FixedIntervals]:
        """One for each estimator."""
        linear = [curve for curve in self.detailed if curve.linear]
        return [
            FixedIntervals([c for c in linear if c.estimator is one], self.cells.n, self._span)
            for one in dict.fromkeys(curve.estimator for curve in linear)
        ]

    @cached_property
    def _span(self) -> tuple[float, float]:
        """Where X can fall."""
        model = self.cells.source.model
        lower, upper = model.design.span if model else (-np.inf, np.inf)
        return lower, upper

    @cached_property
    def layout(self) -> Layout:
        bias = self._of_populations("estimate") - self._truth
        with np.errstate(all="ignore"):
            step = self._of_populations("finite_variance") / self._of_populations("variance")
        erratic = refined.is_erratic(
            step / self.cells.n, self.cells.each("estimator.smoother.degree")
        )
        bias = np.where(np.isfinite(bias), bias, 0)
        return replace(self.cells.layout, population_bias=bias, erratic=erratic)

    @cached_property
    def _control_variance(self) -> Floats:
        return np.nan_to_num(self._of_populations("misfit_variance"), posinf=0) / self.cells.n

    def _of_populations(self, name: str) -> Floats:
        values = np.full(len(self.cells), np.nan)
        for curve, sides in self.populations.items():
            values[curve.cells] = getattr(total(curve.estimator.smoother, sides), name)
        return values

    @cached_property
    def level(self) -> float:
        """A constant that fits take from Y, so as to keep its variation."""
        return common_level(self.cells.source.typical_y)

    @cached_property
    def _truth(self) -> Floats:
        """Errors are measured from 0 where the estimand does not exist, so variance remains."""
        return np.nan_to_num(self.cells.layout.truth)

    @cached_property
    def _curve_pairs(self) -> Integers:
        firsts = np.array([[a.first, b.first] for a, b in self.cells.curve_pairs], dtype=int)
        return firsts.reshape(-1, 2) // len(self.cells.x_rules)

    @cached_property
    def _active_measures(self) -> dict[str, Measure]:
        absent = {Scope.INTERVALS: not self.detailed, Scope.CURVES: len(self.cells.x_rules) == 1}
        return {name: m for name, m in self.measures.items() if not absent.get(m.scope)}

    @cached_property
    def _rounding(self) -> Rounding:
        return Rounding(self.cells.source)

    @cached_property
    def _detailed_settings(self) -> tuple[Integers, Floats]:
        """The derivative, and the h if it is fixed, of each detailed cell."""
        index = self.cells.layout.interval_cells
        derivative = self.cells.each("estimator.smoother.derivative")
        return derivative[index], self.cells.joined("h")[index]

    def _fit_block(
        self,
        batches: Iterable[Batch],
        first: int,
        scratch: list[Any],
        out: Estimates,
        slow: SlowFits,
    ) -> tuple[Floats, GivenX | None, dict[str, Floats]]:
        """The errors, what X alone decides if that is known, and what else the fits gave."""
        model = self.cells.source.model
        has_q = self.populations and model and model.dependence.acts_as_independent
        rows = rows_with_variance(first, len(out.errors) if has_q else 0)
        linear = self._linear
        variance = np.full((2, len(rows), linear.width), np.nan)
        shape = len(out.errors), len(self.layout.interval_cells)
        returned: dict[str, Floats] = defaultdict(partial(np.full, shape, np.nan))
        for batch in batches:
            start, stop = batch.first - first, batch.first - first + len(batch.x)
            own = Estimates(*(array[start:stop] for array in out))
            among = slice(*rows.searchsorted((start, stop)))
            linear.fill(batch, scratch, own, rows[among] - start, *variance[:, among])
            for key, values in self._fit_each_sample(batch, own.errors, slow).items():
                returned[key][start:stop] = values
        errors = linear.by_cell(out.errors)
        if returned and not np.isfinite(errors).all():
            lacking = ~np.isfinite(errors[:, self.layout.interval_cells])
            for values in returned.values():
                values[lacking] = np.nan
        if not self.populations:
            return errors, None, returned
        mean = Controlled(linear.by_cell(out.noise_free), linear.by_cell(out.controls))
        spread, bias = Controlled(*map(linear.by_cell, variance)), self.layout.population_bias
        return errors, refined.given_x(mean, rows, spread, bias, self._control_variance), returned

    def _fill_fixed_intervals(self, ordered: SortedBatch, returned: dict[str, Floats]) -> None:
        for intervals in self._fixed_intervals:
            places = [self.detailed.index(curve) for curve in intervals.curves]
            for key, values in intervals(ordered.data(intervals.plan.options.residuals)).items():
                if key not in returned:
                    returned[key] = np.full_like(returned["se"], np.nan)
                returned[key][:, places] = values.reshape(len(values), len(places), -1)

    def _fit_each_sample(self, batch: Batch, errors: Floats, slow: SlowFits) -> dict[str, Floats]:
        """Fill in the errors of the curves that are not linear.

        Returns what else the fits gave, for each detailed cell.
        """
        if not self.detailed:
            return {}
        ordered = SortedBatch(batch, self.level)
        returned = slow.fit(ordered)
        for key in returned:
            if key.startswith(FURTHER) and (is_taken(key) or key in self.measures):
                raise StudyError(
                    f"estimators: one returns {key.removeprefix(FURTHER)}, whose column {key} "
                    "would clash with another; rename it"
                )
        self._fill_fixed_intervals(ordered, returned)
        values = returned.pop("value")
        for k, curve in enumerate(self.detailed):
            if not curve.linear:
                errors[:, curve.cells] = values[:, k] - self._truth[curve.cells]
        return {key: values.reshape(len(errors), -1) for key, values in returned.items()}

    def _add(
        self,
        tally: Tally,
        first: int,
        errors: Floats,
        given: GivenX | None,
        returned: dict[str, Floats],
    ) -> Floats:
        """Add a block to the tally. Return each curve's ISE, if there are several x."""
        layout, nothing, pairs = self.layout, errors[:, :0], self.cells.pairs
        tally.add(ERRORS, errors)
        tally.add_differences(DIFFERENCES, errors, pairs)
        if given and len(pairs):
            refined.add(tally, REFINED_DIFFERENCES["bias"], given.mean.differences(pairs))
            refined.add(tally, REFINED_DIFFERENCES["mse"], given.square.differences(pairs))
        ise = rounding = nothing
        if len(self.cells.x_rules) > 1:
            ise = tally.add_curves(errors, layout.weights, first)
            tally.add(ISE, ise)
            tally.add_pairs(
                PAIRED_ISE, *(np.take(ise, side, axis=1) for side in self._curve_pairs.T)
            )
        if returned:
            derivative, fixed_h = self._detailed_settings
            h = np.fmax(returned["h"], fixed_h)
            rounding = self._rounding(layout.truth[layout.interval_cells], derivative, h)
            for key in returned:
                if key not in OF_INTERVAL and not np.isnan(returned[key]).all():
                    tally.add(RETURNED + key, returned[key])
        intervals = Interval(*(returned.get(key, nothing) for key in OF_INTERVAL))
        draws = Draws(layout, first, errors, ise, given, intervals, rounding)
        for name, measure in self._active_measures.items():
            measure.add(name, tally, draws)
        return ise

    def _long_form(
        self, errors: Floats, returned: dict[str, Floats], *more: str
    ) -> dict[str, Floats]:
        """The estimates, and if any curve is detailed, the h and the intervals, in every cell."""
        if not returned:
            return {"estimate": errors + self._truth}
        index = self.cells.layout.interval_cells
        h = np.tile(self.cells.joined("h"), (len(errors), 1))
        h[:, index] = np.where(np.isnan(returned["h"]), h[:, index], returned["h"])
        columns = {"h": h, "estimate": errors + self._truth}
        for key in ("se", "lower", "upper", *more):
            columns[key] = np.full(errors.shape, np.nan)
            columns[key][:, index] = returned[key]
        return columns
