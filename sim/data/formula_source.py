"""From the design, regression and noise settings to a model that can be sampled."""

import keyword
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from analysis.errors import StudyError, blaming, mapping
from analysis.theory.distribution import Distribution, distribution
from analysis.theory.model import Model
from estimators.compiled import Floats, Integers
from estimators.inputs import MAX_DEGREE, one_of
from estimators.kernels import EDGE
from sim.data.sampler import Table, quantile_table
from sim.formulas.parser import Formula, number, parse

SAMPLINGS = ("random", "fixed", "once")
_FORMULAS = {"design": ("density",), "regression": ("formula",), "noise": ("density", "sd")}
_OTHER_KEYS = {"design": ("support", "sampling"), "regression": (), "noise": ("support",)}
CATALOGUE_PARAMS = "_catalogue_params"
"""Where a catalogue's own params wait. Unlike the user's, they may go unused."""


@dataclass(frozen=True, eq=False)
class Source:
    """A model, with the tables that draw from it."""

    model: Model
    sampling: str
    design: Table
    noise: Table
    noise_mean: float
    noise_sd: float
    regression: Formula
    sd: Formula
    heavy_noise: bool
    """Whether the noise has no fourth moment, so that a squared error has no variance."""
    settings: dict[str, dict[str, Any]]
    """The three groups of settings, complete and in canonical form."""

    @cached_property
    def typical_y(self) -> Floats:
        x = self.model.typical_x
        return np.nan_to_num(self.regression(x) + self.sd(x) * (-1) ** np.arange(len(x)))

    def rounding(self, truth: Floats, derivative: Integers, h: Floats) -> Floats:
        """How far rounding alone can move an estimate. h may be NaN where it is not known."""
        factorial = np.cumprod([1, *range(1, MAX_DEGREE + 1)])[derivative]
        scale = factorial / np.where(h > 0, h, self.model.spread) ** derivative
        return scale * self._rounding_of_y + EDGE * np.abs(np.nan_to_num(truth))

    @cached_property
    def _rounding_of_y(self) -> float:
        spread = np.ptp(np.quantile(self.typical_y, [0.25, 0.75]))
        return 1e-11 * spread + EDGE * np.median(np.abs(self.typical_y))


def build_source(config: dict[str, Any], landmarks: bool = True) -> Source:
    """Without `landmarks`, densities are scanned as for the samples of a folder of format 1."""
    settings, formulas = {}, {}
    for group in _FORMULAS:
        settings[group], formulas[group] = _read_group(group, config[group])
    sampling = one_of("design.sampling", settings["design"].get("sampling", "random"), SAMPLINGS)
    settings["design"]["sampling"] = sampling
    with blaming("design.density"):
        lower, upper = settings["design"]["support"]
        design, design_table = _tabulate(formulas["design"][0], lower, upper, landmarks)
    with blaming("noise.density"):
        lower, upper = settings["noise"]["support"]
        noise, noise_table = _tabulate(formulas["noise"][0], lower, upper, landmarks)
        mean, sd = noise.mean_and_sd()
    (regression,), (_, level) = formulas["regression"], formulas["noise"]
    model = Model(design, regression, level, sampling == "random")
    with blaming("regression.formula"):
        _values_on_support(regression, model)
    with blaming("noise.sd"):
        x, values = _values_on_support(level, model)
        if values.min() < 0:
            raise ValueError(f"is negative: {values.min():.4g} at x = {x[values.argmin()]:.4g}")
    heavy = bool(values.any()) and not noise.has_moment(4)
    tables = design_table, noise_table
    return Source(model, sampling, *tables, mean, sd, regression, level, heavy, settings)


def _read_group(group: str, value: Any) -> tuple[dict[str, Any], list[Formula]]:
    value = mapping(group, value)
    offered = value.pop(CATALOGUE_PARAMS, {})
    settings = mapping(group, value, (*_FORMULAS[group], *_OTHER_KEYS[group], "params"))
    own, params = mapping(f"{group}.params", settings.pop("params", {})), {}
    for name, entry in (offered | own).items():
        with blaming(f"{group}.params.{name}"):
            if name == "x" or keyword.iskeyword(name):
                raise ValueError(f"{name} is reserved; choose another name")
            params[name] = number(entry)

    formulas = []
    for key in _FORMULAS[group]:
        with blaming(f"{group}.{key}"):
            if key not in settings:
                raise ValueError("is missing")
            formulas.append(parse(settings[key], "x", params))
            if not isinstance(settings[key], str):
                settings[key] = float(settings[key])
    used = {name for formula in formulas for name in formula.names}
    for name in own.keys() - used:
        raise StudyError(f"{group}.params.{name}: no formula of the {group} uses it")
    if used & params.keys():
        settings["params"] = {name: params[name] for name in params if name in used}
    if "support" in _OTHER_KEYS[group]:
        with blaming(f"{group}.support"):
            settings["support"] = _support(settings.get("support"))
    return settings, formulas


def _support(value: Any) -> list[float]:
    if not isinstance(value, list) or len(value) != 2:
        raise ValueError(f"must be [lower, upper], such as [0, 1] or [-.inf, .inf], not {value}")
    words = [str(end).lower().replace(".inf", "inf") for end in value]
    ends = [
        float(word) if word.lstrip("+-") == "inf" else number(end)
        for end, word in zip(value, words)
    ]
    if not ends[0] < ends[1]:
        raise ValueError(f"the lower end must be below the upper, not {value}")
    return ends


@lru_cache(maxsize=32)
def _tabulate(
    density: Formula, lower: float, upper: float, landmarks: bool
) -> tuple[Distribution, Table]:
    normalised = distribution(density, lower, upper, landmarks)
    return normalised, quantile_table(normalised)


def _values_on_support(formula: Formula, model: Model) -> tuple[Floats, Floats]:
    """Points where X can fall and the formula's values there, which must be finite."""
    design = model.design
    lower, upper = design.quantile(np.array([1e-9, 1 - 1e-9]))
    x = np.sort(np.concatenate([[lower, upper], design.probes]))
    x = x[(x >= lower) & (x <= upper) & (x > design.lower) & (x < design.upper)]
    breaks, nudge = formula.breakpoints(x), 1e-12 * model.spread
    beside = breaks + np.outer([-1, 1], nudge + 16 * np.spacing(np.abs(breaks)))
    x = np.append(x, beside)
    x = x[design.density(x) > 0]
    values = formula(x)
    if not np.isfinite(values).all():
        where = x[~np.isfinite(values)]
        raise ValueError(f"is not defined at x = {where[len(where) // 2]:.4g}, inside the support")
    farther = np.abs(formula(breaks + 1e4 * (beside - breaks))).max(axis=0)
    typical = np.median(np.abs(values))
    if model.usual_size(formula) > 1e50:
        raise ValueError("is past the limit of 1e50 in size; rescale it")
    poles = np.abs(formula(beside)).max(axis=0) > 50 * np.maximum(farther, typical)
    for pole in breaks[poles & (design.density(beside).max(axis=0) > 0)]:
        raise ValueError(f"is not defined at x = {pole:.4g}, where it is unbounded")
    return x, values
