"""Run a study's replications: chunk by chunk, in order, from wherever the checkpoint got to."""

import hashlib
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from analysis.errors import StudyError
from analysis.results import flags
from analysis.results.frames import Results
from sim.data.streams import chunk_length
from sim.engine import tallies
from sim.engine.chunks import ENGINE, Chunk, Engine
from sim.running.checkpoint import Checkpoint, State
from sim.running.estimates import KeptEstimates
from sim.running.memory import check_memory
from sim.running.workers import run_chunks
from sim.study.cells import Cells
from sim.study.settings import Control, Study, digest_of
from sim.summary import frames as summary
from sim.summary.flagging import LEAST_FOR_PRECISION, raised_flags
from sim.summary.predictions import Predictions, dense_theory, illustration, predict


class Simulation:
    def __init__(self, study: Study, control: Control) -> None:
        check_memory(study.cells, study.replications, control.keep_estimates)
        self.study, self.control = study, control
        self._runs = [_Run(study, control, cells) for cells in study.cells]

    @cached_property
    def key(self) -> str:
        """Stored results are reused under the same key only."""
        return digest_of([self.study.digest, ENGINE, [run.fingerprint for run in self._runs]])

    def results(
        self, folder: Path | None, provenance: dict[str, Any], advance: Callable[[float], None]
    ) -> Results:
        """Simulate what is missing. `advance` is told of each share of the work that is done."""
        study, checkpoint = self.study, Checkpoint(folder, digest_of([self.study.digest, ENGINE]))
        work = study.replications * sum(cells.n + len(cells) for cells in study.cells)
        tables, drawn = [], 0
        try:
            for run in self._runs:
                cost = (run.cells.n + len(run.cells)) / work
                run.complete(folder, checkpoint, lambda count, cost=cost: advance(count * cost))
                parts = run.cells, run.predictions, run.state.tally, run.count, study.precision
                tables.append(summary.tabulate(study.source, *parts))
                drawn += run.drawn
        finally:
            checkpoint.save()
        provenance["problems"] = [line for run in self._runs for line in run.problems()]
        provenance["replications_simulated"] = drawn
        cells, pairs, curves = (summary.stacked(parts) for parts in zip(*tables))
        model, example, fits = illustration(study, cells)
        return Results(
            provenance,
            [study.settings],
            cells,
            pairs,
            curves,
            dense_theory(study),
            model,
            example,
            fits,
        )


class _Run:
    """The replications at one n."""

    state: State

    def __init__(self, study: Study, control: Control, cells: Cells) -> None:
        self.study, self.control, self.cells = study, control, cells
        self.length = chunk_length(cells.n)
        self.has_users = any(estimator.function for estimator in study.estimators)
        self.count = self.drawn = 0
        self._precise = False

    @cached_property
    def predictions(self) -> Predictions:
        return predict(self.study.source.model, self.cells)

    @cached_property
    def engine(self) -> Engine:
        study, keep = self.study, self.control.keep_estimates
        return Engine(study.source, study.seed, self.cells, self.predictions.populations, keep)

    @cached_property
    def first_chunk(self) -> Chunk:
        wanted = iter([(0, min(self.length, self.study.replications))])
        (chunk,) = run_chunks(self.engine, wanted, self.control, lambda: False)
        names = self.cells.each("estimator.name")
        for name, (replication, cause) in chunk.problems.items():
            if not chunk.tally.errors[0, names == name].any():
                raise StudyError(
                    f"estimators.{name}: failed on each of its first {chunk.count} samples: "
                    f"{cause}\n"
                    f"{self._replay_hint(replication)}"
                )
        return chunk

    @cached_property
    def fingerprint(self) -> str:
        """A user's estimator can change in ways that no digest of its modules sees."""
        if not self.has_users:
            return ""
        tally = hashlib.sha256(b"".join(array.tobytes() for array in self.first_chunk.tally))
        return digest_of([tally.hexdigest(), [user.state for user in self.engine.users.values()]])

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
        kept = KeptEstimates(folder, self.cells, checkpoint.key) if keep and folder else None
        if saved and kept and not kept.has_whole(saved.chunks):
            saved = None
        self.state = saved or State(
            self.engine.empty_tally(), 0, {}, self.study.precision, self.fingerprint
        )
        self.count = self.state.chunks * self.length
        self._check_precision()
        advance(self.count)

        whole = True
        try:
            for chunk in self._chunks():
                if kept:
                    kept.add(chunk)
                    chunk.estimates = None
                if chunk.count < self.length:
                    checkpoint.offer(n, self.state)
                # An interrupt in the midst of a merge leaves a state that must not be saved.
                whole = False
                tallies.merge(self.state.tally, chunk.tally, self.engine.weights)
                self.state.problems = chunk.problems | self.state.problems
                self.state.chunks += 1
                whole = chunk.count == self.length
                self.count, self.drawn = self.count + chunk.count, self.drawn + chunk.count
                self._check_precision()
                advance(chunk.count)
                if whole and checkpoint.due():
                    checkpoint.offer(n, self.state)
                    checkpoint.save()
        finally:
            if whole:
                checkpoint.offer(n, self.state)
        advance(total - self.count)

    def _chunks(self) -> Iterator[Chunk]:
        total = self.study.replications
        if self.has_users and not self.count:
            yield self.first_chunk
        starts = range(self.count, total, self.length)
        wanted = ((start // self.length, min(self.length, total - start)) for start in starts)
        yield from run_chunks(self.engine, wanted, self.control, lambda: self._precise)

    def _check_precision(self) -> None:
        if (precision := self.study.precision) and self.count >= LEAST_FOR_PRECISION:
            source = self.study.source
            columns = summary.measured(source, self.cells, self.state.tally, self.count)
            raised = raised_flags(source, self.cells, self.predictions, columns, precision)
            self._precise = not raised[flags.SHORT].any()

    def _replay_hint(self, replication: int) -> str:
        n = self.cells.n
        return (
            f"To see it with its traceback, add: n={n} replay={replication} (in Python: "
            f"sim.replay({replication}, ..., n={n}))"
        )
