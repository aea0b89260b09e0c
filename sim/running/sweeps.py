"""Many studies in one folder, and their results combined."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from analysis.errors import StudyError, interruption
from analysis.report import presentation
from analysis.report.findings.focus import check_focus
from analysis.results.files import write_files
from analysis.results.folder import claimed, load_jobs, provenance_file, store
from analysis.results.frames import Results, combine
from sim.config.composition import Job
from sim.running.progress import progress
from sim.running.provenance import provenance
from sim.running.runs import describe_cells, run_digest, run_study
from sim.study.control import build_control
from sim.study.settings import Study, build_study, digest_of
from sim.summary.outline import outline

Launcher = Callable[[Callable[[int], str | None], int, Path], Sequence[str | None]]
"""Calls a function with each index elsewhere, keeping its own files in the folder."""


@dataclass
class Sweep:
    jobs: list[Job]
    studies: dict[int, Study]
    """By position, for the jobs whose settings are valid."""

    @cached_property
    def folders(self) -> list[str]:
        names = []
        for k, job in enumerate(self.jobs):
            words = re.sub(r"[^\w.=,+-]+", "_", job.label.replace(", ", ","), flags=re.ASCII)[:80]
            study = self.studies[k].digest if k in self.studies else None
            names.append(f"{words}-{digest_of([job.swept, study])[:8]}")
        return names

    @property
    def digest(self) -> str:
        return "sweep-" + digest_of(self.folders)

    def entries(self) -> list[dict[str, Any]]:
        """The jobs as provenance.json lists them."""
        listed: list[dict[str, Any]] = []
        for k, (job, folder) in enumerate(zip(self.jobs, self.folders)):
            listed.append({"folder": folder, "swept": job.swept})
            if job.error:
                listed[k]["error"] = job.error
            else:
                listed[k] |= {
                    "cells": describe_cells(self.studies[k]),
                    "run": run_digest(self.studies[k]),
                }
        return listed

    def outline(self) -> Results:
        parts = [(self.jobs[k].swept, outline(study)) for k, study in self.studies.items()]
        return combine(parts, {}, [])

    def may_replace(self, old: dict[str, Any]) -> bool:
        """A sweep may grow, but not drop or change a job that has run."""
        if old["kind"] != "sweep":
            return False
        return {job["folder"] for job in old["jobs"] if "error" not in job} <= set(self.folders)


def plan_sweep(jobs: list[Job]) -> Sweep:
    """Validate every job. One that is not valid gets its `error`."""
    studies = {}
    for k, job in enumerate(jobs):
        try:
            if not job.error:
                build_control(job.config)
                studies[k] = build_study(job.config)
        except StudyError as error:
            job.error = str(error)
    if len({job.error for job in jobs}) == 1 and not studies:
        raise StudyError(jobs[0].error)
    if not studies:
        raise StudyError("every job failed:" + "".join(f"\n  {j.label}: {j.error}" for j in jobs))
    sweep = Sweep(jobs, studies)
    folder, times = Counter(sweep.folders).most_common(1)[0]
    if times > 1:
        raise StudyError(f"the sweep holds {jobs[sweep.folders.index(folder)].label} twice")
    if focus := build_control(jobs[next(iter(studies))].config).focus:
        check_focus(focus, sweep.outline())
    return sweep


def run_sweep(
    sweep: Sweep, folder: Path, command: str, launcher: Launcher | None = None, present: bool = True
) -> Results:
    """Run every job that can run. Those that fail are named in the results' `missing`."""
    jobs = [sweep.jobs[k] for k in sweep.studies]
    folders = [folder / sweep.folders[k] for k in sweep.studies]
    experiment = "sweep" if "experiment" in jobs[0].swept else jobs[0].experiment
    record = provenance("sweep", command, experiment=experiment, jobs=sweep.entries())
    control = build_control(jobs[0].config)
    record["focus"] = control.focus
    with claimed(folder, sweep.may_replace) as old:
        presentation.retire_report(folder, old, control.focus)
        write_files(provenance_file(folder, record))
        done = {}
        if launcher:
            errors = launcher(partial(_run_elsewhere, jobs, folders, command), len(jobs), folder)
            for job, error in zip(jobs, errors):
                job.error = error
        else:
            with progress(f"{experiment}: {len(jobs)} jobs", len(jobs)) as advance:
                for job, study, path in zip(jobs, sweep.studies.values(), folders):
                    if finished := _attempt(job, study, path, command, advance):
                        done[path.name] = finished
        record["jobs"] = sweep.entries()
        write_files(provenance_file(folder, record))
        results = load_jobs(folder, record, done)
        store(results, folder)
        if present:
            presentation.of_results(results).complete(folder, control.figures, control.svg)
    return results


def _attempt(
    job: Job, study: Study, folder: Path, command: str, advance: Callable[[float], None]
) -> Results | None:
    """The job's results. If it fails, it gets its `error` instead."""
    try:
        control = build_control(job.config)
        return run_study(study, control, folder, job.experiment, command, advance, present=False)
    except Exception as error:
        if interruption(error):
            raise
        job.error = str(error) if isinstance(error, StudyError) else repr(error)
        return None


def _run_elsewhere(jobs: list[Job], folders: list[Path], command: str, index: int) -> str | None:
    job = jobs[index]
    _attempt(job, build_study(job.config), folders[index], command, lambda _: None)
    return job.error
