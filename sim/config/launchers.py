"""Hydra's own settings, and its launchers, such as submitit for Slurm."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from hydra import initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.utils import JobReturn, JobStatus
from hydra.errors import HydraException

from analysis.errors import StudyError
from sim.config.catalogue import SHIPPED
from sim.config.overrides import parse_override

log = logging.getLogger("smoothsim")


@dataclass(frozen=True)
class HydraSettings:
    multirun: bool
    output: str | None
    launcher: list[str]
    """Overrides that choose and set up a launcher."""


def read_hydra_settings(in_file: dict[str, Any], typed: list[str], multirun: bool) -> HydraSettings:
    """Read Hydra's settings from an experiment's `hydra` section and the command line.

    As in Hydra, run.dir serves a single run and sweep.dir a sweep.
    """
    overrides = {override.key: override.values[0] for override in map(parse_override, typed)}
    settings = in_file | overrides
    multirun |= str(settings.pop("hydra.mode", "")).upper() == "MULTIRUN"
    run_dir, sweep_dir = settings.pop("hydra.run.dir", None), settings.pop("hydra.sweep.dir", None)
    launcher = []
    for key, value in settings.items():
        if key.startswith("hydra.sweeper.params.") and key not in overrides:
            if not multirun:
                log.warning("%s is swept only with -m.", key.removeprefix("hydra.sweeper.params."))
        elif not key.startswith(("hydra/launcher", "hydra.launcher.")):
            raise StudyError(
                f"{key}: of Hydra's own settings, only launchers, folders and a file's "
                "sweeper.params apply"
            )
        elif not multirun:
            raise StudyError(f"{key}: a launcher runs the jobs of a sweep, so add -m")
        elif key not in overrides:
            launcher.append(f"++{key}={json.dumps(value)}" if "." in key else f"{key}={value}")
    launcher += [text for text in typed if text.lstrip("+").startswith(("hydra/l", "hydra.l"))]
    return HydraSettings(multirun, sweep_dir if multirun else run_dir, launcher)


def launch(
    settings: list[str], run: Callable[[int], str | None], count: int, folder: Path
) -> list[str | None]:
    """Run `count` jobs through a Hydra launcher, and return each one's error or None.

    Hydra sweeps over the jobs' indices alone, since their settings are composed already.
    """
    overrides = [
        *settings,
        f"+job=range({count})",
        f"hydra.sweep.dir='{folder.resolve() / 'launcher'}'",
        "hydra.output_subdir=null",
        "hydra/job_logging=none",
        "hydra/hydra_logging=none",
    ]
    with initialize_config_dir(str(SHIPPED), "smoothsim", version_base="1.3"):
        hydra: Any = GlobalHydra.instance().hydra
        try:
            with _outliving_lost_jobs():
                (returned,) = hydra.multirun(None, partial(_task, run), overrides)
        except (HydraException, RuntimeError) as error:
            missing = "Could not find" in str(error)
            hint = '. submitit needs its extra: pip install ".[slurm]"' if missing else ""
            raise StudyError(
                f"hydra/launcher: {str(error).strip().splitlines()[0]}{hint}"
            ) from None
    return [job.return_value for job in returned]


@contextmanager
def _outliving_lost_jobs() -> Iterator[None]:
    """Make a submitit job that was killed return its error, as a job that fails does.

    Hydra's submitit launcher would give up at the first such job, and has no setting for that.
    """
    try:
        from submitit import Job
        from submitit.core.utils import UncompletedJobError
    except ImportError:
        yield
        return
    waited_for = Job.results

    def results(job: Any) -> list[Any]:
        try:
            return waited_for(job)
        except UncompletedJobError:
            cause = f"job {job.job_id} was killed or timed out; see {job.paths.stderr}"
            return [JobReturn(status=JobStatus.COMPLETED, _return_value=cause)]

    Job.results = results
    try:
        yield
    finally:
        Job.results = waited_for


def _task(run: Callable[[int], str | None], config: Any) -> str | None:
    return run(config.job)
