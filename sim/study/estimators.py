"""The `estimators` setting: what each estimator is, and how it gets its bandwidth."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from analysis.errors import StudyError, blaming, check_name, mapping
from analysis.theory.model import DEGREES, Smoother
from estimators.bandwidths.tuning import PARTITIONS
from estimators.constants import equivalent_scale
from estimators.fast.sandwich import RESIDUALS
from estimators.inference.intervals import INTERVALS
from estimators.inputs import (
    MAX_DEGREE,
    kernel_named,
    one_of,
    positive,
    share,
    smoothness_bound,
    unknown,
)
from estimators.kernels import Kernel
from sim.data.source import CLUSTER, Source
from sim.formulas.grids import entries
from sim.formulas.parser import Formula, count, number, parse
from sim.study.axes import read_entry
from sim.study.bandwidths.registry import WORDS, read_rules
from sim.study.bandwidths.rule import BandwidthRule, Options
from sim.study.estimands import ESTIMANDS, Estimand, read_estimand
from sim.study.intervals import IntervalPlan, read_interval
from sim.user.functions import UserFunction, load_function, short_name

MAX_ESTIMATORS = 100
_KEYS = (
    *("name", "degree", "kernel", "h", "h_scale", *ESTIMANDS),
    *("interval", "level", "b", "simultaneous", *Options._fields, "_target_", "params"),
)


@dataclass(frozen=True, eq=False)
class Estimator:
    name: str
    estimand: Estimand
    smoother: Smoother
    """For a user's estimator, the fit for which its h is chosen."""
    h: list[BandwidthRule]
    h_scale: Formula
    """In n."""
    options: Options
    interval: IntervalPlan | None
    level: float
    function: UserFunction | None
    settings: dict[str, Any] = field(repr=False)
    """As the user gave them, with the name."""


class Shared(NamedTuple):
    """The study's settings, which hold for an estimator that gives none of its own."""

    source: Source
    kernel: Kernel
    h: list[BandwidthRule]
    trim: float
    truth: Any
    estimand: Any
    simultaneous: Any


def named(entry: Any) -> dict[str, Any]:
    """An entry of `estimators` as a mapping that has a name."""
    if isinstance(entry, str):
        return {"name": entry}
    settings = {"_target_": entry} if callable(entry) else mapping("estimators", entry)
    if "name" in settings:
        return settings | {"name": str(settings["name"])}
    if target := settings.get("_target_"):
        return {"name": short_name(target)} | settings
    degree = settings.get("degree")
    names = [name for name, standard in DEGREES.items() if standard == degree]
    return {"name": names[0] if names else f"degree_{degree}"} | settings


def read_trim(key: str, value: Any) -> float:
    with blaming(key):
        return share(key, number(value))


def read_estimators(value: Any, shared: Shared) -> list[Estimator]:
    listed = [named(entry) for entry in (value if isinstance(value, list) else [value])]
    if not 0 < len(listed) <= MAX_ESTIMATORS:
        raise StudyError(f"estimators: must list from 1 to {MAX_ESTIMATORS}, not {len(listed)}")
    names = [check_name("estimators", settings["name"]) for settings in listed]
    estimators = []
    for name, settings in zip(names, listed):
        if names.count(name) > 1:
            raise StudyError(f"estimators: two are named {name!r}; give each a name of its own")
        key = f"estimators.{name}"
        with blaming(key):
            estimators.append(_read(key, mapping(key, settings, _KEYS), shared))
    return estimators


def _read(key: str, settings: dict[str, Any], shared: Shared) -> Estimator:
    get, is_users, source = settings.get, "_target_" in settings, shared.source
    estimand = read_estimand(
        key, {"truth": shared.truth, "estimand": shared.estimand} | settings, source
    )
    smoother = _smoother(key, settings, estimand, shared.kernel)
    rules = read_rules(f"{key}.h", settings["h"], source) if "h" in settings else shared.h
    for rule in rules:
        rule.check(smoother, is_users)
    _refuse_idle_keys(key, settings, smoother, rules)
    with blaming(f"{key}.h_scale"):
        scale = _scale(get("h_scale", 1), smoother, rules, shared.kernel)
    with blaming(f"{key}.level"):
        level = number(get("level", 0.95))
        if not 0 < level < 1:
            raise ValueError(f"must lie between 0 and 1, such as 0.95, not {level:g}")
    options = _options(key, settings, shared.trim)
    if options.residuals == CLUSTER and CLUSTER not in source.columns:
        raise ValueError(
            f"{key}.residuals: cluster needs noise.clusters, or a generator that returns `cluster`"
        )
    interval, function = read_interval(key, settings, level, options, shared.simultaneous), None
    if options.smoothness is None and (needing := [r for r in rules if "smoothness" in r.options]):
        raise ValueError(
            f"{key}.smoothness: {needing[0].text} needs a bound on |m''|, or rule_of_thumb"
        )
    if is_users:
        function = load_function(key, settings, ("x", "y", "at", "h"), ("rng", *source.columns))
    # Whoever reads the stored settings has no need to work out a formula such as 19/20.
    numbers = {"degree": smoother.degree, "derivative": smoother.derivative}
    for name, value in (numbers | {"level": level, "trim": options.trim}).items():
        if isinstance(get(name), str):
            settings[name] = value
    return Estimator(
        name=settings["name"],
        estimand=estimand,
        smoother=smoother,
        h=rules,
        h_scale=scale,
        options=options,
        interval=interval,
        level=level,
        function=function,
        settings=settings,
    )


def _smoother(key: str, settings: dict[str, Any], estimand: Estimand, kernel: Kernel) -> Smoother:
    name, is_users = settings["name"], "_target_" in settings
    given = settings.get("degree", 1 if is_users else DEGREES.get(name.lower()))
    if given is None:
        raise ValueError(f"{unknown(name, DEGREES)}, or give it a degree or a _target_")
    degree = count(f"{key}.degree", given, 0, MAX_DEGREE)
    if not is_users:
        count(f"{key}.derivative", estimand.derivative, 0, degree)
    kernel = kernel_named(settings.get("kernel", kernel.name), f"{key}.kernel")
    return Smoother(kernel, degree, estimand.derivative, estimand.side, estimand.jump)


def _refuse_idle_keys(
    key: str, settings: dict[str, Any], smoother: Smoother, rules: list[BandwidthRule]
) -> None:
    """A key that could have no effect is more likely a mistake than a wish."""
    is_users, has_interval = "_target_" in settings, "interval" in settings
    tuned = any(rule.suits_fit for rule in rules) or settings.get("h_scale") == "equivalent"
    fixed = not (is_users or any(rule.chosen for rule in rules))
    needs = {
        "degree": (not is_users or tuned, "a built-in fit, or an h that is chosen for one"),
        "kernel": (not is_users or tuned, "a built-in fit, or an h that is chosen for one"),
        "params": (is_users, "a _target_"),
        "interval": (not is_users, "a built-in fit; a _target_ returns its own"),
        "side": (fixed or not smoother.side, "a built-in fit at a fixed h"),
        "level": (is_users or has_interval, "an interval"),
    }
    heeded = {option for rule in rules for option in rule.options}
    if has_interval:
        method = INTERVALS[one_of(f"{key}.interval", settings["interval"], INTERVALS)]
        heeded |= {"residuals", *method.options}
    for option in (*Options._fields, "b", "simultaneous"):
        takers = {
            "h": [word for word, rule in WORDS.items() if option in rule.options],
            "interval": [
                k for k, one in INTERVALS.items() if option in (*one.options, "residuals")
            ],
        }
        need = " or ".join(f"{kind}: {', '.join(names)}" for kind, names in takers.items() if names)
        needs[option] = option in heeded, need
    for option, (met, need) in needs.items():
        if option in settings and not met:
            raise ValueError(f"{key}.{option}: applies only with {need}")


def _scale(
    value: Any, smoother: Smoother, rules: list[BandwidthRule], reference: Kernel
) -> Formula:
    if str(value).lower() != "equivalent":
        return read_entry(value, "n").formula
    if any(rule.chosen or rule.suits_fit for rule in rules):
        raise ValueError("equivalent needs a fixed h; a chosen h already suits its kernel")
    degree, v = max(smoother.degree, smoother.derivative), smoother.derivative
    return parse(equivalent_scale(smoother.kernel, reference, degree, v, smoother.sides != (0,)))


def _options(key: str, settings: dict[str, Any], trim: float) -> Options:
    candidates = None
    if "candidates" in settings:
        listed = map(number, entries(f"{key}.candidates", settings["candidates"]))
        candidates = tuple(sorted(set(positive(f"{key}.candidates", list(listed)).tolist())))
    with blaming(f"{key}.smoothness"):
        if (smoothness := settings.get("smoothness")) is not None:
            is_word = isinstance(smoothness, str) and smoothness.strip().isidentifier()
            smoothness = smoothness_bound(smoothness if is_word else number(smoothness))
    return Options(
        residuals=one_of(f"{key}.residuals", settings.get("residuals", "nn"), RESIDUALS),
        smoothness=smoothness,
        trim=read_trim(f"{key}.trim", settings.get("trim", trim)),
        candidates=candidates,
        folds=count(f"{key}.folds", settings.get("folds", 10), 2, 10**6),
        partition=one_of(f"{key}.partition", settings.get("partition", "random"), PARTITIONS),
    )
