"""Run a study's replications: chunk by chunk, in order, from wherever the checkpoint got to."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from analysis.errors import StudyError
from analysis.results import flags
from analysis.results.folder import recorded_estimands
from analysis.results.frames import Results
from analysis.results.measures import ERRORS, Measure
from analysis.results.monte_carlo import LEAST_TO_JUDGE
from analysis.results.private import has_data, withheld
from analysis.results.rejections import P_VALUES
from analysis.results.tally import Tally
from estimators.types import Booleans
from sim.data.streams import chunk_length
from sim.engine.chunks import Chunk, Engine, Order
from sim.engine.version import ENGINE
from sim.formulas.parser import number
from sim.running import checks
from sim.running.checkpoint import Checkpoint, Fingerprint, State
from sim.running.estimates import KeptEstimates
from sim.running.fit_store import FitStore
from sim.running.memory import check_memory
from sim.running.reuse import Reuse, keeps_fits, slow_estimators
from sim.running.workers import run_chunks
from sim.study.cells import Cells
from sim.study.control import Control
from sim.study.identity import digest_of, digest_of_arrays, inputs_of
from sim.study.settings import Study
from sim.study.users_measures import Summary
from sim.summary import frames
from sim.summary.example_fits import weights_at_focus
from sim.summary.flagging import raised_flags
from sim.summary.frames import ColumnArrays
from sim.summary.illustration import illustration
from sim.summary.integrated import integrated
from sim.summary.predictions import Predictions, predict
from sim.summary.theory_curves import dense_theory
from sim.user import notices
from sim.user.inputs import r_versions


class Simulation:
    def __init__(self, study: Study, control: Control, store: FitStore | None = None) -> None:
        check_memory(study, control.keep_estimates)
        self.study, self.control, self.store = study, control, store
        self.inputs = inputs_of(study.functions)
        self._runs = [_Run(study, control, cells, store) for cells in study.cells]

    def try_functions(self) -> None:
        """Raise now, before a folder is made, if a user's function cannot serve at all."""
        if not self.study.functions:
            return
        for run in self._runs:
            if run.summaries or not run.reuse or run.reuse.checked.problems:
                _ = run.fingerprint

    @cached_property
    def key(self) -> str:
        """Return the key under which alone stored results are returned as they are.

        Another processor may get another key, and then tabulates the stored work again.
        """
        checked = [digest_of_arrays(run.fingerprint.checked) for run in self._runs]
        return digest_of([self.study.digest, ENGINE, self.study.state, checked])

    def results(
        self, folder: Path | None, provenance: dict[str, Any], advance: Callable[[float], None]
    ) -> Results:
        """Simulate what is missing. `advance` is told of each share of the work that is done."""
        study = self.study
        checkpoint = Checkpoint(folder, study.digest, self.inputs, self.control.recompute)
        if self.store:
            keys = {key for run in self._runs if run.reuse for key in run.reuse.keys.values()}
            self.store.keep_only(keys)
            if self.control.recompute:
                for key in keys:
                    self.store.forget(key)
        work = study.replications * sum(cells.n + len(cells) for cells in study.cells)
        tables = []
        try:
            with notices.counting_warnings() as warnings:
                for run in self._runs:
                    cost = (run.cells.n + len(run.cells)) / work
                    run.complete(folder, checkpoint, lambda count, cost=cost: advance(count * cost))
                    tables.append(run.tabulate())
        finally:
            _save(checkpoint, self.store)
        for line in notices.described(warnings, has_data(study.settings)):
            notices.log.warning("%s", line)
        provenance["h_rules"], provenance["estimands"] = study.h_rules, study.estimand_keys
        if "null_value" in study.settings:  # Whoever reads the folder need not work out a formula.
            provenance["null_value"] = number(study.settings["null_value"])
        if study.source.facts:
            provenance["data"] = study.source.facts
        gaps = list(dict.fromkeys(gap for run in self._runs for gap in run.predictions.gaps))
        if gaps:
            provenance["theory_gaps"] = gaps
        if study.functions:
            provenance["state"], provenance["inputs"] = study.state, self.inputs.record()
            provenance["versions"] = provenance["versions"] | r_versions(provenance["inputs"])
        provenance["problems"] = [line for run in self._runs for line in run.problems()]
        provenance["replications_simulated"] = sum(run.drawn for run in self._runs)
        summary, differences, curves = (frames.stacked(parts) for parts in zip(*tables))
        drawn: dict[str, Any] = {"theory": dense_theory(study), **illustration(study, summary)}
        drawn |= {"data_facts": [study.source.facts], "attachments": study.source.files()}
        drawn |= frames.of_tests(study.cells, [(run.state.tally, run.count) for run in self._runs])
        results = Results(
            provenance,
            [study.settings],
            summary,
            differences,
            curves,
            **drawn,
            h_rules=study.h_rules,
            theory_gaps=gaps,
            estimands=recorded_estimands(provenance),
        )
        results.weights = weights_at_focus(study, results)
        return results


def _save(checkpoint: Checkpoint, store: FitStore | None) -> None:
    if store:
        store.save()
    checkpoint.save()


class _Run:
    """The replications at one n."""

    state: State

    def __init__(
        self, study: Study, control: Control, cells: Cells, store: FitStore | None
    ) -> None:
        self.study, self.control, self.cells = study, control, cells
        self.store = store if keeps_fits(cells) else None
        self.summaries = [one for one in study.users_measures if isinstance(one, Summary)]
        self.length = chunk_length(cells.n)
        self.count = self.drawn = 0
        self._precise = False

    @cached_property
    def predictions(self) -> Predictions:
        return predict(self.cells, self.study.seed)

    @cached_property
    def engine(self) -> Engine:
        study, populations = self.study, self.predictions.populations
        kept = self.control.keep_estimates, self.store is not None
        return Engine(study.seed, self.cells, populations, study.measures, study.functions, *kept)

    @cached_property
    def reuse(self) -> Reuse | None:
        if self.store is None:
            return None
        return Reuse(self.engine, self.store, self._run_one, self.control.recompute)

    @cached_property
    def first_chunk(self) -> Chunk:
        chunk = self._run_one(self._order(0))
        curves, tests = self.cells.curves, self.cells.tests
        fits = chunk.tally.moments(ERRORS, len(self.cells)).number
        counts = [fits[curve.cells].sum() for curve in curves]
        counts += chunk.tally.moments(P_VALUES, len(tests)).number.tolist()
        owners: list[Any] = [*curves, *tests]
        for name, (replication, cause) in chunk.problems.items():
            own = {one: count for one, count in zip(owners, counts) if one.name_in_errors == name}
            if not any(own.values()):
                raise StudyError(
                    f"{next(iter(own)).key}: failed on each of its first {chunk.count} samples: "
                    f"{cause}\n{self._replay_hint(replication)}"
                )
        return chunk

    @cached_property
    def fingerprint(self) -> Fingerprint:
        checked = checks.of_tally(self.first_chunk.tally) if self.study.functions else {}
        for summary in self.summaries:
            values = summary.rehearse(self.first_chunk.tally, self.cells.layout)
            checked[summary.label.title] = values[None]
        return Fingerprint(self.study.state, checked)

    def problems(self) -> list[str]:
        return [
            f"{name} first failed in replication {replication} at n = {self.cells.n}: {cause}\n"
            f"{self._replay_hint(replication)}"
            for name, (replication, cause) in self.state.problems.items()
        ]

    def complete(
        self, folder: Path | None, checkpoint: Checkpoint, advance: Callable[..., None]
    ) -> None:
        n, total, keep = self.cells.n, self.study.replications, self.control.keep_estimates
        saved = checkpoint.resume(n, total // self.length, self.study.precision, self.fingerprint)
        kept = None
        if keep and folder:
            key = digest_of([checkpoint.key, self.study.state])
            kept = KeptEstimates(folder, self.cells, key, checkpoint.inputs, self.control.recompute)
        if saved and kept and not kept.has_whole(saved.chunks):
            saved = None
        if saved and self.store:
            self.store.library.reused |= slow_estimators([self.cells])
        self.state = saved or State(Tally(), 0, {}, self.study.precision, self.fingerprint)
        self.count = self.state.chunks * self.length
        self._check_precision()
        advance(self.count)

        whole = True
        try:
            for chunk in self._chunks():
                if kept:
                    kept.add(chunk)
                if self.reuse:
                    self.reuse.add(chunk)
                chunk.estimates, chunk.fits = {}, {}
                notices.add_warnings(chunk.warnings)
                if folder and has_data(self.study.settings):
                    chunk.problems = {
                        name: (replication, withheld(cause))
                        for name, (replication, cause) in chunk.problems.items()
                    }
                if chunk.count < self.length:
                    checkpoint.offer(n, self.state)
                # An interrupt in the midst of a merge leaves a state that must not be saved.
                whole = False
                self.state.tally.merge(chunk.tally, self.cells.layout.weights)
                self.state.problems = chunk.problems | self.state.problems
                self.state.chunks += 1
                whole = chunk.count == self.length
                self.count, self.drawn = self.count + chunk.count, self.drawn + chunk.count
                self._check_precision()
                advance(chunk.count)
                if whole and (checkpoint.due() or (self.store and self.store.is_due())):
                    checkpoint.offer(n, self.state)
                    _save(checkpoint, self.store)
        finally:
            if whole:
                checkpoint.offer(n, self.state)
        advance(total - self.count)

    def tabulate(self) -> tuple[ColumnArrays, ColumnArrays, ColumnArrays]:
        """Return the columns of summary.csv, differences.csv and integrated.csv."""
        cells, measures, tally = self.cells, self.study.measures, self.state.tally
        if not cells.curves:
            return frames.without_estimators()
        columns, raised = self._measured(measures)
        summary = frames.summary(
            columns | self.predictions.columns | frames.labels(cells), raised, cells.layout.redrawn
        )
        pairs = frames.differences(cells, tally, summary, raised)
        return summary, pairs, integrated(cells, measures, tally, summary, raised)

    def _measured(self, measures: dict[str, Measure]) -> tuple[ColumnArrays, dict[str, Booleans]]:
        """Return the simulated columns of the summary, and the flags."""
        cells, tally = self.cells, self.state.tally
        columns = frames.measured(cells, self.engine.layout, measures, tally, self.count)
        raised = raised_flags(cells, self.predictions, tally, columns)
        if (precision := self.study.precision) and precision.measure in measures:
            measure, heavy = measures[precision.measure], raised[flags.HEAVY_TAILS]
            raised[flags.SHORT] = precision.cells_short(cells, measure, columns, heavy)
        return columns, raised

    def _chunks(self) -> Iterator[Chunk]:
        if self.study.functions and not self.count:
            yield self.first_chunk
        starts = range(self.count, self.study.replications, self.length)
        orders = map(self._order, starts)
        yield from run_chunks(self.engine, orders, len(starts), self.control, lambda: self._precise)

    def _order(self, start: int) -> Order:
        chunk, length = start // self.length, min(self.length, self.study.replications - start)
        return Order(chunk, length, self.reuse.known(chunk, length) if self.reuse else {})

    def _run_one(self, order: Order) -> Chunk:
        (chunk,) = run_chunks(self.engine, iter([order]), 1, self.control, lambda: False)
        return chunk

    def _check_precision(self) -> None:
        precision, measures = self.study.precision, self.study.measures
        if precision is None or self.count < LEAST_TO_JUDGE:
            return
        self._precise = not precision.waits_for_tests(self.cells, self.state.tally, self.count)
        if self._precise and precision.measure in measures:
            _, raised = self._measured({k: measures[k] for k in (precision.measure, "length")})
            self._precise = not raised[flags.SHORT].any()

    def _replay_hint(self, replication: int) -> str:
        n = self.cells.n
        return (
            f"To see it with its traceback, add: n={n} replay={replication} (in Python: "
            f"sim.replay({replication}, ..., n={n}))"
        )
