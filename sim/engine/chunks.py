"""Turn a chunk of replications into its tally. This is all that a worker does."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numba
import numpy as np

import analysis
import estimators
from analysis.theory.population import Population
from estimators.compiled import Floats, Integers, source_digest
from estimators.data import common_level
from sim.data.formula_source import Source
from sim.data.streams import Batch, Streams, chunk_length
from sim.engine import tallies
from sim.engine.fixed_fits import Estimates, FixedFits
from sim.engine.sample_fits import RETURNED, Problems, fit_each_sample
from sim.engine.tallies import Tally
from sim.study.cells import Cells, Curve
from sim.user.functions import UserFunction

_PACKAGES = [
    Path(estimators.__file__).parent,
    Path(analysis.__file__).parent,
    Path(__file__).parents[1],
]
ENGINE = f"{source_digest(*_PACKAGES)}-{np.__version__}-{numba.__version__}"
"""Changes with any code that a number depends on. Stored work from another engine is not reused."""

_BATCH_NUMBERS = 2**17
"""Samples and estimates are handled in batches of about this size, which stay in the cache."""


@dataclass
class Chunk:
    """What a worker sends back."""

    index: int
    count: int
    tally: Tally
    problems: Problems
    estimates: dict[str, Floats] | None
    """If kept: each replication's estimate in each cell, and the like."""


@dataclass(eq=False)
class Engine:
    """Runs the cells of one n."""

    source: Source
    seed: int
    cells: Cells
    populations: dict[Curve, Population]
    keep_estimates: bool = False

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Leave the plans behind: a worker builds them faster than they travel."""
        return Engine, (self.source, self.seed, self.cells, self.populations, self.keep_estimates)

    @cached_property
    def streams(self) -> Streams:
        return Streams(self.source, self.seed, self.cells.n)

    @cached_property
    def detailed(self) -> list[Curve]:
        return [curve for curve in self.cells.curves if curve.detailed]

    @cached_property
    def users(self) -> dict[str, UserFunction]:
        """The users' estimators, by name."""
        estimators = (curve.estimator for curve in self.cells.curves)
        return {one.name: one.function for one in estimators if one.function}

    @cached_property
    def weights(self) -> Floats:
        rules = np.array([curve.weights for curve in self.cells.curves])
        return rules if rules.shape[1] > 1 else rules[:0]

    def empty_tally(self) -> Tally:
        cells = self.cells
        sizes = len(cells), len(cells.pairs), len(self._detailed_cells), len(cells.curve_pairs)
        return tallies.empty_tally(*sizes, self.weights)

    def run(self, index: int, count: int) -> Chunk:
        """The first `count` replications of a chunk."""
        chunk = Chunk(index, count, self.empty_tally(), {}, None)
        most = max(min(_BATCH_NUMBERS // max(self.cells.n, len(self.cells)), count), 1)
        buffers = np.full((3, most, len(self.cells)), np.nan)
        scratch = [fits.workspace() for fits in self._fixed_fits]
        kept: dict[str, Floats] = {}
        for batch in self.streams.batches(index, count, most):
            out = Estimates(*buffers[:, : len(batch.x)])
            for fits, space in zip(self._fixed_fits, scratch):
                fits.fill(batch, space, out)
            returned = self._fit_each_sample(batch, out.errors, chunk.problems)
            self._add(chunk.tally, batch.first, out, returned)
            if self.keep_estimates:
                start = batch.first - index * chunk_length(self.cells.n)
                for key, values in self._long_form(out.errors, returned).items():
                    if key not in kept:
                        kept[key] = np.empty((count, len(self.cells)))
                    kept[key][start : start + len(values)] = values
        chunk.estimates = kept or None
        return chunk

    def replay(self, replication: int) -> dict[str, Floats]:
        """One replication's estimates. An exception in a user's estimator is not caught."""
        batch = self.streams.replication(replication)
        out = Estimates(*np.full((3, 1, len(self.cells)), np.nan))
        for fits in self._fixed_fits:
            fits.fill(batch, fits.workspace(), out)
        return self._long_form(out.errors, self._fit_each_sample(batch, out.errors, None))

    @cached_property
    def _fixed_fits(self) -> list[FixedFits]:
        linear = [curve for curve in self.cells.curves if curve.linear]
        span = self.source.model.design.pieces.edges[[0, -1]]
        level, plans = common_level(self.source.typical_y), []
        for kernel in dict.fromkeys(curve.estimator.smoother.kernel for curve in linear):
            curves = [curve for curve in linear if curve.estimator.smoother.kernel == kernel]
            populations = [self.populations[curve] for curve in curves]
            plans.append(
                FixedFits(kernel, curves, populations, self.cells.n, (span[0], span[1]), level)
            )
        return plans

    @cached_property
    def _detailed_cells(self) -> Integers:
        return np.flatnonzero(self.cells.each("detailed"))

    @cached_property
    def _truth(self) -> Floats:
        """Errors are measured from 0 where the estimand does not exist, so variance remains."""
        return np.nan_to_num(self.cells.joined("truth"))

    @cached_property
    def _curve_pairs(self) -> Integers:
        firsts = np.array([[a.first, b.first] for a, b in self.cells.curve_pairs], dtype=int)
        return firsts.reshape(-1, 2) // len(self.cells.x_rules)

    def _fit_each_sample(
        self, batch: Batch, errors: Floats, problems: Problems | None
    ) -> dict[str, Floats]:
        """Fill in the errors of the curves that are not linear. Returns all of RETURNED."""
        if not self.detailed:
            return {}
        returned = fit_each_sample(self.detailed, batch, self.streams, problems)
        for k, curve in enumerate(self.detailed):
            if not curve.linear:
                errors[:, curve.cells] = returned["value"][:, k] - self._truth[curve.cells]
        exists = np.isfinite(errors[:, self._detailed_cells])
        return {
            key: np.where(exists, returned[key].reshape(exists.shape), np.nan) for key in RETURNED
        }

    def _add(self, tally: Tally, first: int, out: Estimates, returned: dict[str, Floats]) -> None:
        tallies.add_moments(tally.errors, out.errors)
        tallies.add_differences(tally.pairs, out.errors, self.cells.pairs)
        if self._fixed_fits:
            before = tally.refined[0].sum()
            tallies.add_comoments(tally.refined, out.noise_free, out.controls)
            if tally.refined[0].sum() - before < out.errors.size:
                tallies.add_moments(
                    tally.failed, np.where(np.isnan(out.errors), out.controls, np.nan)
                )
        if len(self.weights):
            integrals = tallies.add_curves(tally.groups, out.errors, self.weights, first)
            tallies.add_moments(tally.integrals, integrals)
            a, b = (np.take(integrals, side, axis=1) for side in self._curve_pairs.T)
            tallies.add_comoments(tally.integral_pairs, a, b)
        if returned:
            self._add_details(tally, returned)

    def _add_details(self, tally: Tally, returned: dict[str, Floats]) -> None:
        index, lower, upper = self._detailed_cells, returned["lower"], returned["upper"]
        truth, h = self._truth[index], np.fmax(returned["h"], self.cells.joined("h")[index])
        # An interval that has no width but for rounding, as without noise, covers what it touches.
        slack = self.source.rounding(
            truth, self.cells.each("estimator.smoother.derivative")[index], h
        )
        covered = (lower - slack <= truth) & (truth <= upper + slack)
        with np.errstate(invalid="ignore", over="ignore"):
            length, square = upper - lower, returned["se"] ** 2
            error = np.where(np.isfinite(square), returned["centre"] - truth, np.nan)
            powers = np.hstack([error, error**2])
        details = returned | {
            "covered": np.where(np.isnan(length), np.nan, covered),
            "length": length,
            "centre_error": error,
        }
        tallies.add_moments(tally.details, np.hstack([details[key] for key in tallies.DETAILS]))
        tallies.add_comoments(tally.se_pairs, np.hstack([square, square]), powers)

    def _long_form(self, errors: Floats, returned: dict[str, Floats]) -> dict[str, Floats]:
        """The estimates, and if any curve is detailed, the h and the intervals, in every cell."""
        if not returned:
            return {"estimate": errors + self._truth}
        index = self._detailed_cells
        h = np.tile(self.cells.joined("h"), (len(errors), 1))
        h[:, index] = np.where(np.isnan(returned["h"]), h[:, index], returned["h"])
        columns = {"h": h, "estimate": errors + self._truth}
        for key in ("se", "lower", "upper"):
            columns[key] = np.full(errors.shape, np.nan)
            columns[key][:, index] = returned[key]
        return columns
