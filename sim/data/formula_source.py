"""The source that the design, regression and noise settings describe by formulas."""

import keyword
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from analysis.errors import StudyError, blaming, mapping
from analysis.theory.distribution import Distribution, distribution
from analysis.theory.model import Domain, Model
from estimators.compiled import Floats
from estimators.core.quads import aligned
from estimators.inputs import one_of
from sim.data.bits import new_stream
from sim.data.sampler import Table, draw, quantile_table
from sim.data.source import Source
from sim.data.streams import Batch, Purpose, Streams, chunk_length
from sim.formulas.parser import Formula, number, parse

SAMPLINGS = ("random", "fixed", "once")
_FORMULAS = {"design": ("density",), "regression": ("formula",), "noise": ("density", "sd")}
_OTHER_KEYS = {"design": ("support", "sampling"), "regression": (), "noise": ("support",)}
CATALOGUE_PARAMS = "_catalogue_params"
"""Where a catalogue's own params wait. Unlike the user's, they may go unused."""


@dataclass(frozen=True, eq=False)
class FormulaSource(Source):
    """A model, with the tables that draw from it."""

    settings: dict[str, Any]
    model: Model
    regression: Formula
    sd: Formula
    sampling: str
    design: Table
    noise: Table
    noise_mean: float
    noise_sd: float
    domain: Domain
    typical_y: Floats
    heavy_noise: bool = False

    def streams(self, seed: int, n: int) -> Streams:
        return _FormulaStreams(self, seed, n)


class _FormulaStreams(Streams):
    """Each chunk has a stream for X and one for the noise, which its replications use in turn."""

    def __init__(self, source: FormulaSource, seed: int, n: int) -> None:
        super().__init__(seed, n)
        self.source = source

    def batches(self, chunk: int, count: int, rows: int) -> Iterator[Batch]:
        source, redrawn, sd = self.source, self.source.model.redrawn, self.source.sd.constant
        design, errors = (
            new_stream(self.seed_of(p, chunk)) for p in (Purpose.DESIGN, Purpose.NOISE)
        )
        scale = (1.0 if sd is None else sd) / source.noise_sd
        buffers = aligned(4 * rows * self.n).reshape(4, rows, self.n)
        if not redrawn:
            buffers[0], buffers[1], buffers[2] = self._kept_design
        for start in range(0, count, rows):
            x, signal, varying_sd, noise = buffers[:, : count - start]
            draw(source.noise, errors, noise, -source.noise_mean * scale, scale)
            if redrawn:
                draw(source.design, design, x, 0.0, 1.0)
                source.regression.write(x.ravel(), signal.ravel())
                if sd is None:
                    source.sd.write(x.ravel(), varying_sd.ravel())
            if sd is None:
                noise *= varying_sd
            yield Batch(chunk * chunk_length(self.n) + start, x, signal, noise)

    @cached_property
    def _kept_design(self) -> tuple[Floats, Floats, Floats]:
        source = self.source
        if source.sampling == "fixed":
            x = source.model.design.exact_quantile(np.arange(self.n) + 0.5, self.n)[None]
        else:
            x = np.empty((1, self.n))
            draw(source.design, new_stream(self.seed_of(Purpose.KEPT_DESIGN, 0)), x, 0.0, 1.0)
        return x, source.regression(x), source.sd(x)


def read_formulas(config: dict[str, Any], landmarks: bool = True) -> FormulaSource:
    """Without `landmarks`, densities are scanned as for the samples of a folder of format 1."""
    settings, formulas = {}, {}
    for group in _FORMULAS:
        if config.get(group) is None:
            raise StudyError(f"{group}: needs a value")
        settings[group], formulas[group] = read_group(group, config[group])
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
    x = model.domain.typical_x
    return FormulaSource(
        settings=settings,
        model=model,
        regression=regression,
        sd=level,
        sampling=sampling,
        design=design_table,
        noise=noise_table,
        noise_mean=mean,
        noise_sd=sd,
        domain=model.domain,
        typical_y=np.nan_to_num(regression(x) + level(x) * (-1) ** np.arange(len(x))),
        heavy_noise=bool(values.any()) and not noise.has_moment(4),
    )


def read_group(group: str, value: Any) -> tuple[dict[str, Any], list[Formula]]:
    """The design's, regression's or noise's settings in canonical form, and its formulas."""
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
    if unused := sorted(own.keys() - used):
        raise StudyError(f"{group}.params.{unused[0]}: no formula of the {group} uses it")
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
    breaks, nudge = formula.breakpoints(x), 1e-12 * model.domain.spread
    beside = breaks + np.outer([-1, 1], nudge + 16 * np.spacing(np.abs(breaks)))
    x = np.append(x, beside)
    x = x[design.density(x) > 0]
    values = formula(x)
    if not np.isfinite(values).all():
        where = x[~np.isfinite(values)]
        raise ValueError(f"is not defined at x = {where[len(where) // 2]:.4g}, inside the support")
    farther = np.abs(formula(breaks + 1e4 * (beside - breaks))).max(axis=0)
    typical = np.median(np.abs(values))
    if model.domain.usual_size(formula) > 1e50:
        raise ValueError("is past the limit of 1e50 in size; rescale it")
    poles = np.abs(formula(beside)).max(axis=0) > 50 * np.maximum(farther, typical)
    if len(inside := breaks[poles & (design.density(beside).max(axis=0) > 0)]):
        raise ValueError(f"is not defined at x = {inside[0]:.4g}, where it is unbounded")
    return x, values
