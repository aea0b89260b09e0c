"""Many studies in one folder, and their results combined."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from analysis.errors import StudyError, interruption
from analysis.report import presentation
from analysis.report.findings.focus import check_focus
from analysis.results.files import write_files
from analysis.results.folder import (
    PROVENANCE,
    claimed,
    load_jobs,
    provenance_file,
    read_provenance,
    store,
)
from analysis.results.frames import Results, combine
from sim.config.composition import Job
from sim.running.progress import progress
from sim.running.provenance import provenance
from sim.running.runs import Place, describe_cells, run_digest, run_study
from sim.study.control import build_control
from sim.study.identity import digest_of
from sim.study.settings import Study, build_study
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

    def outline(self, returned: Collection[str] = ()) -> Results:
        parts = [(self.jobs[k].swept, outline(one, returned)) for k, one in self.studies.items()]
        return combine(parts, {}, [])

    def may_replace(self, folder: Path, old: dict[str, Any]) -> bool:
        """A sweep may gain jobs, and they may grow, but no job that has run may go or change."""
        if old["kind"] != "sweep":
            return False
        kept = {*self.folders, *self.grown(folder, old)}
        return all(job["folder"] in kept for job in old["jobs"] if "error" not in job)

    def grown(self, folder: Path, old: dict[str, Any]) -> dict[str, str]:
        """The folders of the old jobs to which this sweep's only add, and their new names."""
        position = {digest_of(self.jobs[k].swept): k for k in self.studies}
        renamed = {}
        for job in old["jobs"]:
            k, path = position.get(digest_of(job["swept"])), folder / Path(job["folder"]).name
            if (
                k is not None
                and job["folder"] != self.folders[k]
                and (
                    not (path / PROVENANCE).exists()
                    or self.studies[k].may_replace(read_provenance(path))
                )
            ):
                renamed[path.name] = self.folders[k]
        return renamed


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
    sweep: Sweep, place: Place, command: str, launcher: Launcher | None = None, present: bool = True
) -> Results:
    """Run every job that can run. Those that fail are named in the results' `missing`."""
    jobs, folder = [sweep.jobs[k] for k in sweep.studies], place.folder
    places = [Place(folder / sweep.folders[k], [folder, *place.nearby]) for k in sweep.studies]
    experiment = "sweep" if "experiment" in jobs[0].swept else jobs[0].experiment
    record = provenance("sweep", command, experiment=experiment, jobs=sweep.entries())
    control = build_control(jobs[0].config)
    record["focus"] = control.focus
    with claimed(folder, partial(sweep.may_replace, folder)) as old:
        for before, after in sweep.grown(folder, old).items() if old else ():
            if (folder / before).exists() and not (folder / after).exists():
                (folder / before).rename(folder / after)
        presentation.retire_report(folder, old, control.focus)
        write_files(provenance_file(folder, record))
        done = {}
        if launcher:
            errors = launcher(partial(_run_elsewhere, jobs, places, command), len(jobs), folder)
            for job, error in zip(jobs, errors):
                job.error = error
        else:
            with progress(f"{experiment}: {len(jobs)} jobs", len(jobs)) as advance:
                for job, study, own in zip(jobs, sweep.studies.values(), places):
                    if finished := _attempt(job, study, own, command, advance):
                        done[own.folder.name] = finished
        record["jobs"] = sweep.entries()
        write_files(provenance_file(folder, record))
        results = load_jobs(folder, record, done)
        store(results, folder)
        if present:
            presentation.of_results(results).complete(folder, control.figures, control.svg)
    return results


def _attempt(
    job: Job, study: Study, place: Place, command: str, advance: Callable[[float], None]
) -> Results | None:
    """The job's results. If it fails, it gets its `error` instead."""
    try:
        control = build_control(job.config)
        return run_study(study, control, place, job.experiment, command, advance, present=False)
    except Exception as error:
        if interruption(error):
            raise
        job.error = str(error) if isinstance(error, StudyError) else repr(error)
        return None


def _run_elsewhere(jobs: list[Job], places: list[Place], command: str, index: int) -> str | None:
    job = jobs[index]
    _attempt(job, build_study(job.config), places[index], command, lambda _: None)
    return job.error
