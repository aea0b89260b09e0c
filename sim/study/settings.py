"""Validate a configuration, once, into a study and the settings that control its run."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from analysis.errors import StudyError, blaming, mapping
from analysis.report.tables.standard import PUBLISHED
from estimators.bandwidths.tuning import TRIM
from estimators.inputs import kernel_named, one_of, unknown
from sim.data.formula_source import Source, build_source
from sim.formulas.parser import count, number
from sim.study.axes import bandwidth_rules, point_rules, sample_sizes
from sim.study.cells import Cells, build_cells
from sim.study.estimators import Estimator, read_estimators, read_trim

MAX_CELLS = 500_000
MAX_CURVES = 2_000
MAX_REPLICATIONS = 10**12
STUDY_KEYS = (
    "design",
    "regression",
    "noise",
    "kernel",
    "estimators",
    "baseline",
    "n",
    "h",
    "x",
    "trim",
    "seed",
)
CONTROL_KEYS = ("output", "n_jobs", "backend", "scheduler", "figures", "svg", "keep_estimates")
KEYS = (*STUDY_KEYS, "replications", "precision", "published", *CONTROL_KEYS)
BACKENDS = ("threading", "loky", "dask")
_MEASURES = ("bias", "bias_refined", "variance", "mse", "coverage", "length")


@dataclass(frozen=True)
class Precision:
    """Stop once the Monte Carlo error of `measure` is under `target` in every cell."""

    measure: str
    target: float


@dataclass(frozen=True)
class Control:
    """How and where a study runs. None of this changes a number."""

    output: Path | None
    n_jobs: int | None
    backend: str | None
    scheduler: str | None
    figures: bool
    svg: bool
    keep_estimates: bool


@dataclass(frozen=True, eq=False)
class Study:
    source: Source
    estimators: list[Estimator]
    cells: list[Cells]
    """For each n."""
    seed: int
    replications: int
    precision: Precision | None
    settings: dict[str, Any]
    """The resolved configuration, which is itself an experiment file."""

    @cached_property
    def digest(self) -> str:
        """Names what is simulated, but not how many times."""
        identity = {key: self.settings[key] for key in STUDY_KEYS if key in self.settings}
        identity["n"] = [cells.n for cells in self.cells]
        identity["x"] = self.cells[0].x_rules
        identity["h"] = [
            [[f.tree for f in r.formulas] or r.text for r in e.h] for e in self.estimators
        ]
        identity["code"] = [e.function.digest for e in self.estimators if e.function]
        return digest_of(identity)


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:12]


@threadpool_limits.wrap(1)
def build_study(config: dict[str, Any]) -> Study:
    """Check everything that can be checked before a sample is drawn."""
    config = mapping("the configuration", config, KEYS)
    for key in (
        "design",
        "regression",
        "noise",
        "kernel",
        "estimators",
        "n",
        "h",
        "seed",
        "replications",
    ):
        if key not in config:
            raise StudyError(f"{key}: needs a value")
    replications = count("replications", config["replications"], 1, MAX_REPLICATIONS)
    seed = count("seed", config["seed"], 0, 2**128 - 1)
    with blaming("kernel"):
        kernel = kernel_named(config["kernel"])
    sizes = sample_sizes(config["n"])
    rules, trim = bandwidth_rules("h", config["h"]), read_trim("trim", config.get("trim", TRIM))
    estimators = read_estimators(config["estimators"], kernel, rules, trim)
    names = [estimator.name for estimator in estimators]
    baseline = str(config.get("baseline", names[0]))
    if baseline not in names:
        raise StudyError(f"baseline: {unknown(baseline, names)}")
    source = build_source(config)
    design = source.model.design
    middle = (design.lower + design.upper) / 2
    x = config.get("x", middle if np.isfinite(middle) else {"quantiles": [0.5]})
    points = point_rules(x, design)

    curves = sum(len(estimator.h) for estimator in estimators)
    if curves > MAX_CURVES or curves * len(sizes) > 10 * MAX_CURVES:
        raise StudyError(
            f"h: {curves:,} pairs of estimator and h at {len(sizes):,} n; the limits are "
            f"{MAX_CURVES:,} for each n and {10 * MAX_CURVES:,} in all"
        )
    if (total := curves * len(sizes) * len(points)) > MAX_CELLS:
        raise StudyError(f"n, h and x: these make {total:,} cells; the limit is {MAX_CELLS:,}")
    cells = [build_cells(source.model, estimators, n, points, baseline) for n in sizes]

    precision = _read_precision(config.get("precision"))
    settings = source.settings | {
        "kernel": kernel.name,
        "estimators": [estimator.settings for estimator in estimators],
        "baseline": baseline,
        "n": sizes if len(sizes) > 1 else sizes[0],
        "h": config["h"],
        "x": x,
        "trim": trim if "trim" in config else None,
        "seed": seed,
        "replications": replications,
        "precision": precision and vars(precision),
        "published": _read_published(config.get("published"), names, len(points)),
    }
    if precision and not any(_has(precision.measure, estimator) for estimator in estimators):
        raise StudyError(f"precision: no estimator here has a {precision.measure}")
    return Study(source, estimators, cells, seed, replications, precision, _plain(settings))


def _plain(settings: dict[str, Any]) -> dict[str, Any]:
    """As YAML can hold it."""
    return json.loads(
        json.dumps({k: v for k, v in settings.items() if v is not None}, default=repr)
    )


def _read_published(value: Any, names: list[str], points: int) -> dict[str, Any] | None:
    """Figures from a paper, to print beside ours: by estimator and measure, one for each x."""
    if value is None:
        return None
    published = mapping("published", value, ("source", "values"))
    for name, measures in mapping("published.values", published.get("values"), names).items():
        for measure, listed in mapping(f"published.values.{name}", measures, PUBLISHED).items():
            with blaming(f"published.values.{name}.{measure}"):
                if not isinstance(listed, list) or len([number(v) for v in listed]) != points:
                    raise ValueError(f"must list one number for each of the {points} values of x")
    return published


def _has(measure: str, estimator: Estimator) -> bool:
    if measure in ("coverage", "length"):
        return bool(estimator.interval or estimator.function)
    fixed = any(rule.formulas or rule.text.startswith("optimal") for rule in estimator.h)
    return measure != "bias_refined" or (fixed and not estimator.function)


def _read_precision(value: Any) -> Precision | None:
    """From 1e-4 (for the bias), {mse: 1e-6} or {measure: mse, target: 1e-6}."""
    if value is None:
        return None
    with blaming("precision"):
        given = value if isinstance(value, dict) else {"target": value}
        given = mapping("precision", given, ("measure", "target", *_MEASURES))
        if len(given) == 1 and (measure := next(iter(given))) in _MEASURES:
            given = {"measure": measure, "target": given[measure]}
        if "target" not in given or not given.keys() <= {"measure", "target"}:
            raise ValueError("give one measure and its target, such as {mse: 1e-6}")
        target = number(given["target"])
        if target <= 0:
            raise ValueError(f"the target must be positive, not {target:g}")
        return Precision(
            one_of("precision.measure", given.get("measure", "bias"), _MEASURES), target
        )


def build_control(config: dict[str, Any]) -> Control:
    get = mapping("the configuration", config, KEYS).get
    for key in ("figures", "svg", "keep_estimates"):
        if not isinstance(get(key, False), bool):
            raise StudyError(f"{key}: must be true or false, not {get(key)!r}")
    n_jobs, backend, scheduler = get("n_jobs"), get("backend"), get("scheduler")
    n_jobs = None if n_jobs in (None, -1) else count("n_jobs", n_jobs, 1, 4096)
    with blaming("backend"):
        backend = backend and one_of("backend", backend, BACKENDS)
    if (backend == "dask") != (scheduler is not None):
        raise StudyError("backend=dask and scheduler=ADDRESS go together; give both or neither")
    output = None if get("output") is None else Path(str(get("output"))).expanduser()
    flags = get("figures", True), get("svg", False), get("keep_estimates", False)
    return Control(output, n_jobs, backend, scheduler and str(scheduler), *flags)
