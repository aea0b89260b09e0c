"""Read a paper file, and turn each of its studies into jobs."""

import itertools
import math
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from analysis.errors import StudyError, blaming, check_name, mapping
from analysis.report.exhibits import Exhibits, read_exhibits
from analysis.results.columns import is_column
from sim.config.composition import Composer, Job, is_unset
from sim.config.overrides import DELETE, MAX_JOBS, Override, parse_override
from sim.config.text_keys import bundled_keys, is_bundled
from sim.config.yaml_file import read
from sim.formulas.grids import entries
from sim.study.control import CONTROL_KEYS, Control, build_control

Bundles = dict[str, dict[str, Any]]
"""Settings that are swept together, by the name that the results give them."""
_UNSAID = object()


@dataclass
class Paper:
    path: Path
    content: dict[str, Any]
    """The paper file, with the overrides written into its studies."""
    exhibits: Exhibits
    control: Control
    jobs: dict[str, list[Job]]
    """The jobs of each study, by the study's name."""


def read_paper(composer: Composer, name: str, overrides: list[Override]) -> Paper:
    """Read a paper file and apply the overrides.

    An override applies to every study, or as `studies.NAME.KEY=VALUE` to one, which wins.
    """
    path = composer.catalogue.find("paper", name)
    composer, content = Composer(composer.catalogue.beside(path)), read(path)
    if isinstance(content.get("style"), str):
        composer.catalogue.users_file("style", content["style"])  # It refuses two that differ.
    # Only now is it known which keys take the name of a bundle, which stays as typed.
    overrides = [parse_override(one.typed, bundled_keys(content)) for one in overrides]
    exhibits = read_exhibits(content)
    studies = {
        str(name): deepcopy(mapping(f"studies.{name}", settings or {}))
        for name, settings in content["studies"].items()
    }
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
        if override not in controls:
            for study in chosen:
                _override(studies[study], key, override.values[0])
    jobs, keeping = {}, [Override("keep_estimates", [True])]
    for study, settings in studies.items():
        more = [*controls, *(keeping if study in exhibits.of_draws() else [])]
        with blaming(f"studies.{study}"):
            jobs[study] = _jobs(composer, f"studies.{study}", settings, more)
        _record_data_file(settings, jobs[study])
    control = build_control(composer.config(None, {o.key: o.values[0] for o in controls}))
    return Paper(path, content | {"studies": _without_deletions(studies)}, exhibits, control, jobs)


def _record_data_file(settings: dict[str, Any], jobs: list[Job]) -> None:
    """Write into a study where its data file was found, as the paper's copy will lie elsewhere."""
    sources = [job.config.get("data") for job in jobs]
    file, *others = (data.get("file") if isinstance(data, dict) else None for data in sources)
    is_shared = all(other == file for other in others) and "data.file" not in jobs[0].swept
    if is_shared and isinstance(file, str) and Path(file).parent != Path():
        settings["data.file"] = file


def _without_deletions(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_deletions(entry) for key, entry in value.items()}
    return None if value is DELETE else value


def _override(settings: dict[str, Any], key: str, value: Any) -> None:
    """Set a key of a study. A swept key is swept over this one value, so that its column stays."""
    sweep = settings["sweep"] if isinstance(settings.get("sweep"), dict) else {}
    for name, bundles in list(sweep.items()):
        if not is_bundled(name, bundles):
            continue
        if name == key:
            if str(value) not in (named := {str(k): v for k, v in bundles.items()}):
                raise StudyError(f"{key}: names one of its bundles: {', '.join(named)}")
            settings["sweep"][name] = {str(value): named[str(value)]}
            return
        for bundle in bundles.values():
            if isinstance(bundle, dict) and any(f"{k}.".startswith(f"{key}.") for k in bundle):
                _override(bundle, key, value)
            elif isinstance(bundle, dict) and any(key.startswith(f"{k}.") for k in bundle):
                bundle[key] = value
    if key in sweep:
        settings["sweep"] = {k: [value] if k == key else v for k, v in sweep.items()}
        if value is not DELETE:
            return
        del settings["sweep"][key]
    settings[key] = value
    # noise={sd: 1} must also win over an earlier noise.sd, which would be applied after it.
    earlier = [*settings, *sweep]
    for dotted in [name for name in earlier if str(name).startswith(f"{key}.")]:
        part = value
        for step in dotted.removeprefix(f"{key}.").split("."):
            if not is_unset(part):
                part = part.get(step, _UNSAID) if isinstance(part, dict) else _UNSAID
        if part is not _UNSAID:
            _override(settings, dotted, part)


def _jobs(
    composer: Composer, key: str, settings: dict[str, Any], more: list[Override]
) -> list[Job]:
    """Return a study's jobs: one for each combination of bundles and of the other swept values."""
    sweep = mapping(f"{key}.sweep", settings.get("sweep") or {})
    bundled = {k: _read_bundles(key, k, sweep) for k, v in sweep.items() if is_bundled(k, v)}
    swept = [
        Override(name, entries(f"{key}.sweep.{name}", values), True)
        for name, values in sweep.items()
        if name not in bundled
    ]
    if math.prod(map(len, [*bundled.values(), *(one.values for one in swept)])) > MAX_JOBS:
        raise StudyError(f"{key}.sweep: has more than the limit of {MAX_JOBS:,} jobs")
    jobs = []
    for combination in itertools.product(*bundled.values()):
        names, own = dict(zip(bundled, combination)), deepcopy(settings)
        own.pop("sweep", None)
        for column, name in names.items():
            # Deeper keys go last, so that a bundle's noise.sd amends its own noise.
            for setting in sorted(bundled[column][name], key=lambda k: k.count(".")):
                _override(own, setting, bundled[column][name][setting])
        overrides = [Override(name, [value]) for name, value in own.items()]
        with blaming(", ".join(f"{k}={v}" for k, v in names.items()) or key):
            made = composer.jobs([*overrides, *swept, *more], multirun=True)
        if names:
            for job in made:
                labels = names | job.swept
                job.swept = {k: labels[k] for k in dict.fromkeys([*sweep, *labels])}
        jobs += made
    return jobs


def _read_bundles(study: str, column: str, sweep: dict[str, Any]) -> Bundles:
    key = f"{study}.sweep.{column}"
    if not column.isidentifier() or is_column(column):
        raise StudyError(f"{key}: its bundles become a column, which needs a plain name of its own")
    bundles = {
        check_name(key, str(name)): mapping(f"{key}.{name}", {} if settings is None else settings)
        for name, settings in sweep[column].items()
    }
    if not bundles:
        raise StudyError(f"{key}: lists no bundle")
    elsewhere = {name for name in sweep if name != column}
    for name, other in sweep.items():
        if name != column and is_bundled(name, other):
            elsewhere |= {k for one in other.values() if isinstance(one, dict) for k in one}
    for name, settings in bundles.items():
        if twice := sorted(settings.keys() & elsewhere):
            raise StudyError(f"{key}.{name}.{twice[0]}: another part of the sweep sets it too")
    return bundles
