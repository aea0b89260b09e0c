"""Run the studies of a paper file, and make its figures and tables."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from analysis.errors import StudyError, blaming, mapping
from analysis.report import presentation
from analysis.report.findings.focus import check_focus
from analysis.results.files import write_files
from analysis.results.folder import PROVENANCE, claimed, provenance_file
from analysis.results.frames import Results
from analysis.results.ledger import Ledger
from analysis.results.settings_file import to_yaml
from sim.config.catalogue import read
from sim.config.composition import Composer, Job
from sim.config.overrides import DELETE, Override
from sim.engine.version import REPORT
from sim.running.progress import progress
from sim.running.provenance import provenance
from sim.running.runs import OUTPUTS, run_study
from sim.running.sweeps import Sweep, plan_sweep, run_sweep
from sim.study.axes import entries
from sim.study.control import CONTROL_KEYS, Control, build_control
from sim.study.settings import Study, build_study, digest_of
from sim.summary.outline import outline


@dataclass
class Paper:
    name: str
    content: dict[str, Any]
    """The paper file, with the overrides written into its studies."""
    control: Control
    jobs: dict[str, list[Job]]
    """For each study."""


def read_paper(composer: Composer, name: str, overrides: list[Override]) -> Paper:
    """An override applies to every study, or as `studies.NAME.KEY=VALUE` to one, which wins."""
    path = composer.catalogue.find("paper", name)
    content = read(path)
    presentation.read_exhibits(content)
    studies = {str(k): mapping(f"studies.{k}", v or {}) for k, v in content["studies"].items()}
    for override in overrides:
        if override.swept:
            raise StudyError(f"{override.key}: a paper's sweeps belong in its file")
    controls = [override for override in overrides if override.key in CONTROL_KEYS]
    for override in sorted(overrides, key=lambda override: override.key.startswith("studies.")):
        key, chosen = override.key, list(studies)
        if key.startswith("studies."):
            _, study, key = [*key.split(".", 2), ""][:3]
            if study not in studies or not key:
                raise StudyError(
                    f"{override.key}: write studies.NAME.KEY, with a NAME from {', '.join(studies)}"
                )
            chosen = [study]
        for study in chosen if override not in controls else ():
            _override(studies[study], key, override.values[0])
    jobs = {}
    for study, settings in studies.items():
        with blaming(f"studies.{study}"):
            jobs[study] = _jobs(composer, f"studies.{study}", settings, controls)
    stored = {
        study: {key: None if value is DELETE else value for key, value in settings.items()}
        for study, settings in studies.items()
    }
    control = build_control(composer.config(None, {o.key: o.values[0] for o in controls}))
    return Paper(path.stem, content | {"studies": stored}, control, jobs)


def _override(settings: dict[str, Any], key: str, value: Any) -> None:
    """Set a key of a study. A swept key is swept over this one value, so that its column stays."""
    sweep = settings.get("sweep")
    if isinstance(sweep, dict) and key in sweep:
        settings["sweep"] = {k: [value] if k == key else v for k, v in sweep.items()}
        if value is not DELETE:
            return
        del settings["sweep"][key]
    settings[key] = value
    # noise={sd: 1} must also win over an earlier noise.sd, which would be applied after it.
    earlier = [*settings, *(sweep if isinstance(sweep, dict) else ())]
    for dotted in [name for name in earlier if str(name).startswith(f"{key}.")]:
        part = value
        for step in dotted.removeprefix(f"{key}.").split("."):
            part = part.get(step) if isinstance(part, dict) else None
        if part is not None:
            _override(settings, dotted, part)


def _jobs(
    composer: Composer, key: str, settings: dict[str, Any], more: list[Override]
) -> list[Job]:
    swept = mapping(f"{key}.sweep", settings.get("sweep") or {})
    overrides = [Override(name, [value]) for name, value in settings.items() if name != "sweep"]
    overrides += [Override(k, entries(f"{key}.sweep.{k}", v), True) for k, v in swept.items()]
    return composer.jobs([*overrides, *more], multirun=True)


def run_paper(paper: Paper, command: str) -> tuple[Path, presentation.Presentation]:
    planned = {}
    for study, jobs in paper.jobs.items():
        with blaming(f"studies.{study}"):
            planned[study] = _plan(jobs)
    folder = paper.control.output or OUTPUTS / "papers" / paper.name
    folders = {study: f"studies/{study}/{plan.digest}" for study, plan in planned.items()}
    record = provenance("paper", command, paper=paper.name, studies=folders)
    with claimed(folder, lambda old: old.get("paper") == paper.name) as old:
        write_files(provenance_file(folder, record))
        Ledger(folder).write({presentation.PAPER: to_yaml(paper.content)})
        _shelve_other_versions(folder, [folder / path for path in folders.values()])
        contents, missing = [], []
        for study, plan in planned.items():
            with blaming(f"studies.{study}"):
                results = _run(study, paper.jobs[study][0], plan, folder / folders[study], command)
            contents.append([results.provenance["files"], results.focus])
            missing += [f"studies.{study}: {line}" for line in results.missing]
        if missing:
            raise StudyError("\n".join(missing))
        made = presentation.of_paper(folder)
        record["contents"] = digest_of([paper.content, contents, REPORT])
        if not old or old.get("contents") != record["contents"]:
            ledger = Ledger(folder)
            ledger.retire(ledger.exhibits())
        made.complete(folder, paper.control.figures, paper.control.svg)
        write_files(provenance_file(folder, record))
    return folder, made


def _plan(jobs: list[Job]) -> Study | Sweep:
    if not jobs[0].swept:
        study = build_study(jobs[0].config)
        check_focus(build_control(jobs[0].config).focus, outline(study))
        return study
    sweep = plan_sweep(jobs)
    for job in jobs:
        if job.error:
            raise StudyError(f"{job.label}: {job.error}")
    return sweep


def _run(name: str, job: Job, plan: Study | Sweep, folder: Path, command: str) -> Results:
    if isinstance(plan, Sweep):
        return run_sweep(plan, folder, command, present=False)
    with progress(name) as advance:
        control = build_control(job.config)
        return run_study(plan, control, folder, job.experiment, command, advance, present=False)


def _shelve_other_versions(folder: Path, wanted: list[Path]) -> None:
    """Keep in studies/ only what the paper now uses. The rest waits in earlier/, in case it is
    wanted again."""
    for shelf, other in ("studies", "earlier"), ("earlier", "studies"):
        for run in [file.parent for file in (folder / shelf).glob(f"*/*/{PROVENANCE}")]:
            target = folder / other / run.parent.name / run.name
            if (
                target in wanted if shelf == "earlier" else run not in wanted
            ) and not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                run.rename(target)
                if not any(run.parent.iterdir()):
                    run.parent.rmdir()
