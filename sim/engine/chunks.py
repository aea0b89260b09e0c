"""Turn a chunk of replications into its tally. This is all that a worker does."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from analysis.errors import StudyError
from analysis.results.columns import is_taken
from analysis.results.measures import ERRORS, ISE, Draws, Measure, Scope
from analysis.results.tally import Tally
from analysis.theory.population import Population
from estimators.compiled import Floats, Integers
from estimators.data import common_level
from estimators.intervals import Interval
from sim.data.source import Rounding
from sim.data.streams import Batch, Streams, chunk_length
from sim.engine.fixed_fits import Estimates, FixedFits
from sim.engine.sample_fits import FURTHER, OF_INTERVAL, Problems, fit_each_sample
from sim.study.cells import Cells, Curve
from sim.user.functions import UserFunction

DIFFERENCES, PAIRED_ISE = "paired differences", "paired integrated squared errors"
"""Names in a tally, for each pair of cells and each pair of curves."""
RETURNED = "returned "
"""In front of the names of the chosen h, and of whatever else fits return."""

_BATCH_NUMBERS = 2**17
"""Samples and estimates are handled in batches of about this size, which stay in the cache."""


@dataclass
class Chunk:
    """What a worker sends back."""

    index: int
    count: int
    tally: Tally
    problems: Problems
    estimates: dict[str, Floats]
    """If they are kept: each replication's estimate in each cell, and the like."""


@dataclass(eq=False)
class Engine:
    """Runs the cells of one n."""

    seed: int
    cells: Cells
    populations: dict[Curve, Population]
    measures: dict[str, Measure]
    functions: list[UserFunction]
    keep_estimates: bool = False

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Leave the plans behind: a worker builds them faster than they travel."""
        return Engine, tuple(getattr(self, field.name) for field in fields(self))

    def run(self, index: int, count: int) -> Chunk:
        """The first `count` replications of a chunk."""
        chunk = Chunk(index, count, Tally(), {}, {})
        most = max(min(_BATCH_NUMBERS // max(self.cells.n, len(self.cells)), count), 1)
        buffers = np.full((3, most, len(self.cells)), np.nan)
        scratch = [fits.workspace() for fits in self._fixed_fits]
        for batch in self._streams.batches(index, count, most):
            out = Estimates(*buffers[:, : len(batch.x)])
            for fits, space in zip(self._fixed_fits, scratch):
                fits.fill(batch, space, out)
            returned = self._fit_each_sample(batch, out.errors, chunk.problems)
            self._add(chunk.tally, batch.first, out, returned)
            if self.keep_estimates:
                start = batch.first - index * chunk_length(self.cells.n)
                for key, values in self._long_form(out.errors, returned).items():
                    if key not in chunk.estimates:
                        chunk.estimates[key] = np.empty((count, len(self.cells)))
                    chunk.estimates[key][start : start + len(values)] = values
        return chunk

    def replay(self, replication: int) -> dict[str, Floats]:
        """One replication's estimates. An exception in a user's function is not caught."""
        batch = self._streams.replication(replication)
        out = Estimates(*np.full((3, 1, len(self.cells)), np.nan))
        for fits in self._fixed_fits:
            fits.fill(batch, fits.workspace(), out)
        returned = self._fit_each_sample(batch, out.errors, None)
        further = [key for key in returned if key.startswith(FURTHER)]
        return self._long_form(out.errors, returned, *further)

    @cached_property
    def detailed(self) -> list[Curve]:
        return [curve for curve in self.cells.curves if curve.detailed]

    @cached_property
    def _streams(self) -> Streams:
        return self.cells.source.streams(self.seed, self.cells.n)

    @cached_property
    def _fixed_fits(self) -> list[FixedFits]:
        """One for each kernel."""
        source, plans = self.cells.source, []
        linear = [curve for curve in self.cells.curves if curve.linear]
        lower, upper = (
            source.model.design.pieces.edges[[0, -1]] if source.model else (-np.inf, np.inf)
        )
        for kernel in dict.fromkeys(curve.estimator.smoother.kernel for curve in linear):
            curves = [curve for curve in linear if curve.estimator.smoother.kernel == kernel]
            plans.append(
                FixedFits(curves, self.populations, self.cells.n, (lower, upper), self._level)
            )
        return plans

    @cached_property
    def _level(self) -> float:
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
        return self.cells.each("estimator.smoother.derivative")[index], self.cells.joined("h")[
            index
        ]

    def _fit_each_sample(
        self, batch: Batch, errors: Floats, problems: Problems | None
    ) -> dict[str, Floats]:
        """Fill in the errors of the curves that are not linear.

        Returns what else the fits gave, for each detailed cell in which the estimate exists.
        """
        if not self.detailed:
            return {}
        returned = fit_each_sample(self.detailed, batch, self._streams, self._level, problems)
        for key in returned:
            if key.startswith(FURTHER) and (is_taken(key) or key in self.measures):
                raise StudyError(
                    f"estimators: one returns {key.removeprefix(FURTHER)}, whose column {key} "
                    "would clash with another; rename it"
                )
        values = returned.pop("value")
        for k, curve in enumerate(self.detailed):
            if not curve.linear:
                errors[:, curve.cells] = values[:, k] - self._truth[curve.cells]
        exists = np.isfinite(errors[:, self.cells.layout.interval_cells])
        return {k: np.where(exists, v.reshape(exists.shape), np.nan) for k, v in returned.items()}

    def _add(self, tally: Tally, first: int, out: Estimates, returned: dict[str, Floats]) -> None:
        layout, nothing = self.cells.layout, out.errors[:, :0]
        tally.add(ERRORS, out.errors)
        tally.add_differences(DIFFERENCES, out.errors, self.cells.pairs)
        ise = rounding = nothing
        if len(self.cells.x_rules) > 1:
            ise = tally.add_curves(out.errors, layout.weights, first)
            tally.add(ISE, ise)
            tally.add_pairs(
                PAIRED_ISE, *(np.take(ise, side, axis=1) for side in self._curve_pairs.T)
            )
        if returned:
            derivative, fixed_h = self._detailed_settings
            h = np.fmax(returned["h"], fixed_h)
            rounding = self._rounding(layout.truth[layout.interval_cells], derivative, h)
            for key in returned:
                if key not in OF_INTERVAL:
                    tally.add(RETURNED + key, returned[key])
        noise_free, controls = (out.noise_free, out.controls) if self.populations else (None, None)
        intervals = Interval(*(returned.get(key, nothing) for key in OF_INTERVAL))
        draws = Draws(layout, first, out.errors, ise, noise_free, controls, intervals, rounding)
        for name, measure in self._active_measures.items():
            measure.add(name, tally, draws)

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
