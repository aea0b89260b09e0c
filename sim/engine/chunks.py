"""Turn a chunk of replications into its tally. This is all that a worker does."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from analysis.errors import StudyError
from analysis.results import refined
from analysis.results.columns import is_taken
from analysis.results.measures import Layout, Measure
from analysis.results.rejections import add_p_values
from analysis.results.tally import Tally
from analysis.theory.population import Population, total
from estimators.sample import common_offset
from estimators.types import Booleans, Floats
from sim.data.near import near
from sim.data.replications import Replications
from sim.data.streams import Batch, Streams, chunk_length
from sim.engine.block import Block
from sim.engine.curve_fits import CurveFits
from sim.engine.general import GeneralRunner, Problems
from sim.engine.in_sample import ASE, InSample
from sim.engine.parts import Planned
from sim.engine.planned import PlannedRunner
from sim.study.cells import Cells, Curve
from sim.study.estimators.estimator import FURTHER, OF_GAP, Estimates
from sim.study.faults import Faults
from sim.user.functions import UserFunction
from sim.user.notices import Warnings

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
    warnings: Warnings = field(default_factory=dict)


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
        return Engine, tuple(getattr(self, one.name) for one in fields(self))

    def run(self, order: Order) -> Chunk:
        index, count, known = order
        first, tally, estimates = index * chunk_length(self.cells.n), Tally(), {}
        general = GeneralRunner(self._others, known, self.keep_fits)
        most = max(min(_BATCH_NUMBERS // max(len(self.cells), 1), count), 1)
        numbers = self.cells.n * self._needed.kept_share * max(self.cells.source.width // 4, 1)
        per_batch = min(math.ceil(_BATCH_NUMBERS / numbers), most)
        per_block = count if most == count else most // per_batch * per_batch
        batches = self._tested(self._needed.batches(index, count, per_batch), general, tally)
        if not self.cells.curves:
            deque(batches, maxlen=0)  # The tests are made as the batches pass.
            return Chunk(index, count, tally, general.problems(), {}, general.kept())
        for start in range(0, count, per_block):
            own = islice(batches, math.ceil(per_block / per_batch))
            block = self._fit_block(own, first + start, general)
            ise = block.add_to(tally, self._active_measures)
            if self.keep_estimates:
                columns = block.long_form(*self._of_gap)
                if ise.size:
                    columns["ise"] = np.repeat(ise, len(self.cells.x_rules), axis=1)
                for key, values in columns.items():
                    if key not in estimates:
                        estimates[key] = np.empty((count, len(self.cells)))
                    estimates[key][start : start + len(values)] = values
        return Chunk(index, count, tally, general.problems(), estimates, general.kept())

    def replay(self, replication: int) -> dict[str, Floats]:
        """Return one replication's estimates. An exception in a user's function is not caught."""
        general = GeneralRunner(self._others, {}, keep=False, forgive=False)
        block = self._fit_block([self._needed.replication(replication)], replication, general)
        further = [key for key in block.details.others if key.startswith(FURTHER)]
        return block.long_form(*self._of_gap, *further)

    def replay_tests(self, replication: int) -> Floats:
        """Return one replication's p-values. An exception in a test is not caught."""
        samples = Replications(self._streams.replication(replication), self._streams, self.offset)
        general = GeneralRunner([], {}, keep=False, forgive=False)
        return general.p_values(self.cells.tests, samples)[0]

    @cached_property
    def detailed(self) -> list[Curve]:
        return [curve for curve in self.cells.curves if curve.detailed]

    @cached_property
    def offset(self) -> float:
        """A constant that fits take from Y, so as to keep its variation."""
        return common_offset(self.cells.source.typical_y)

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
    def in_sample(self) -> bool:
        """Whether a measure needs the fits at each sample's own X."""
        return any(measure.in_sample for measure in self.measures.values())

    @property
    def _of_gap(self) -> tuple[str, ...]:
        return OF_GAP if "unbounded" in self.measures else ()

    @cached_property
    def _streams(self) -> Streams:
        keep_freed_memory()
        return self.cells.source.streams(self.seed, self.cells.n)

    @cached_property
    def _needed(self) -> Streams:
        """The samples, or only their rows near the windows if planned fits alone read them."""
        if self.detailed or self.in_sample or self.cells.tests:
            return self._streams
        return near(self._streams, *self._planned.reach)

    @cached_property
    def _planned(self) -> PlannedRunner:
        return PlannedRunner(self.cells, self.populations, self.offset)

    @cached_property
    def _others(self) -> list[Curve]:
        """The curves that are left to the general runner."""
        return [curve for curve in self.cells.curves if not PlannedRunner.takes(curve)]

    @cached_property
    def _control_variance(self) -> Floats:
        return np.nan_to_num(self._of_populations("misfit_variance"), posinf=0) / self.cells.n

    def _of_populations(self, name: str) -> Floats:
        values = np.full(len(self.cells), np.nan)
        for curve, sides in self.populations.items():
            values[curve.cells] = getattr(total(curve.estimator.smoother, sides), name)
        return values

    @cached_property
    def _truth(self) -> Floats:
        """Errors are measured from 0 where the estimand does not exist, so variance remains."""
        return np.nan_to_num(self.cells.layout.truth)

    @cached_property
    def _active_measures(self) -> dict[str, Measure]:
        has_grid = len(self.cells.x_rules) > 1
        return {
            name: measure
            for name, measure in self.measures.items()
            if (self.detailed or not measure.needs_intervals)
            and (has_grid or not measure.needs_grid)
        }

    def _tested(
        self, batches: Iterator[Batch], general: GeneralRunner, tally: Tally
    ) -> Iterator[Batch]:
        """Pass on each batch, once the p-values of any tests on it are in the tally."""
        for batch in batches:
            if tests := self.cells.tests:
                p = general.p_values(tests, Replications(batch, self._streams, self.offset))
                add_p_values(tally, p, self.cells.test_levels)
            yield batch

    def _fit_block(self, batches: Iterable[Batch], first: int, general: GeneralRunner) -> Block:
        """Have the two runners fit each batch, and put together what they give."""
        of_planned, of_details, of_ase = [], [], []
        for batch in batches:
            of_planned.append(self._planned.errors(batch))
            if self.detailed or self.in_sample:
                samples = Replications(batch, self._streams, self.offset)
                in_sample = InSample(self.cells.source) if self.in_sample else None
                by_curve = self._planned.intervals(samples) | general.fit(samples, in_sample)
                if in_sample:
                    of_ase.append(self._take_ase(samples, in_sample, by_curve))
                of_details.append((len(samples), [by_curve[curve] for curve in self.detailed]))
        planned = of_planned[0]
        if len(of_planned) > 1:
            planned = Planned(*map(np.concatenate, zip(*of_planned)))
        errors, details, given_x = planned.errors, Estimates(), None
        if self.detailed:
            details = self._side_by_side(of_details)
            self._enter_estimates(details, errors)
        if self.populations:
            rows = refined.rows_with_variance(first, len(errors) * self._planned.has_variances)
            bias, Ec2 = self.layout.population_bias, self._control_variance
            given_x = refined.given_x(planned.mean, rows, planned.variance, bias, Ec2)
        ase = np.concatenate(of_ase) if of_ase else None
        return Block(self.cells, self.layout, first, errors, given_x, ase, details)

    def _take_ase(
        self, samples: Replications, in_sample: InSample, by_curve: dict[Curve, Estimates]
    ) -> Floats:
        """Return each curve's ASE on a batch. The general runner has left it among its fits."""
        ase = np.full((len(samples), len(self.cells.curves)), np.nan)
        for k, curve in enumerate(self.cells.curves):
            if PlannedRunner.takes(curve):
                h, faults = curve.fixed(len(samples)), Faults(curve.key)
                ase[:, [k]] = in_sample.squared_errors(curve, samples, h, faults)
            else:
                ase[:, [k]] = by_curve[curve].others.pop(ASE, np.nan)
        return ase

    def _side_by_side(self, batches: list[tuple[int, list[Estimates]]]) -> Estimates:
        """Join the batches, each a count of samples and its curves' estimates, into one table."""
        points, rows, start = len(self.cells.x_rules), sum(count for count, _ in batches), 0
        columns: dict[str, Floats] = {}
        for count, by_curve in batches:
            for k, estimates in enumerate(by_curve):
                for name, values in estimates.columns().items():
                    if name not in columns:
                        self._check_name(name)
                        columns[name] = np.full((rows, points * len(by_curve)), np.nan)
                    columns[name][start : start + count, k * points : (k + 1) * points] = values
            start += count
        return Estimates.of_columns(columns)

    def _enter_estimates(self, details: Estimates, errors: Floats) -> None:
        """Move the general runner's estimates to `errors`, and blank the details of failed fits."""
        cells, values, details.value = self.layout.interval_cells, details.value, None
        if values is not None:
            own = self._is_general
            errors[:, cells[own]] = values[:, own] - self._truth[cells[own]]
        if (lacking := ~np.isfinite(errors[:, cells])).any():
            for column in details.columns().values():
                column[lacking] = np.nan

    @cached_property
    def _is_general(self) -> Booleans:
        """Which of the detailed cells the general runner fits."""
        planned = [PlannedRunner.takes(curve) for curve in self.detailed]
        return ~np.repeat(planned, len(self.cells.x_rules))

    def _check_name(self, name: str) -> None:
        if name.startswith(FURTHER) and (is_taken(name) or name in self.measures):
            raise StudyError(
                f"estimators: one returns {name.removeprefix(FURTHER)}, whose column {name} "
                "would clash with another; rename it"
            )


@cache
def keep_freed_memory() -> None:
    """Let a large array come and go, once, after which glibc no longer hands small ones back.

    A study of curves could otherwise spend half its time on getting the same pages for each block.
    """
    np.empty(30 * _BATCH_NUMBERS)
