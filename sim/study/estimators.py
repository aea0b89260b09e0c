"""The `estimators` setting: what each estimator is, and how it gets its bandwidth."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from analysis.errors import StudyError, blaming, mapping
from analysis.theory.model import DEGREES, Smoother
from estimators.bandwidths.selection import METHODS, PARTITIONS, check_method
from estimators.compiled import Floats
from estimators.constants import equivalent_scale
from estimators.inputs import MAX_DEGREE, kernel_named, one_of, positive, share, unknown
from estimators.intervals import INTERVALS, RESIDUALS
from estimators.kernels import SIDES, Kernel
from sim.formulas.parser import count, number
from sim.study.axes import OPTIMA, Rule, bandwidth_rules, entries
from sim.user.functions import UserFunction, described, load_function

MAX_ESTIMATORS = 100
_KEYS = (
    *("name", "degree", "derivative", "kernel", "h", "h_scale", "side"),
    *("interval", "level", "residuals", "candidates", "folds", "partition", "trim"),
    *("_target_", "params"),
)


@dataclass(frozen=True, eq=False)
class Estimator:
    name: str
    smoother: Smoother
    """For a user's estimator: its estimand, and the fit for which a selector chooses its h."""
    h: list[Rule]
    h_scale: float
    interval: str | None
    level: float
    residuals: str
    candidates: Floats | None
    folds: int
    partition: str
    trim: float
    function: UserFunction | None
    settings: dict[str, Any] = field(repr=False)
    """As the user gave them, with the name."""


def named(entry: Any) -> dict[str, Any]:
    """An entry of `estimators` as a mapping that has a name."""
    if isinstance(entry, str):
        return {"name": entry}
    settings = {"_target_": entry} if callable(entry) else mapping("estimators", entry)
    if "name" in settings:
        return settings | {"name": str(settings["name"])}
    if target := settings.get("_target_"):
        function = getattr(target, "func", target)
        return {"name": getattr(function, "__name__", str(target).split(".")[-1])} | settings
    degree = settings.get("degree")
    names = [name for name, standard in DEGREES.items() if standard == degree]
    return {"name": names[0] if names else f"degree_{degree}"} | settings


def read_trim(key: str, value: Any) -> float:
    with blaming(key):
        return share(key, number(value))


def read_estimators(value: Any, kernel: Kernel, h: list[Rule], trim: float) -> list[Estimator]:
    listed = [named(entry) for entry in (value if isinstance(value, list) else [value])]
    if not 0 < len(listed) <= MAX_ESTIMATORS:
        raise StudyError(f"estimators: must list from 1 to {MAX_ESTIMATORS}, not {len(listed)}")
    names = [settings["name"] for settings in listed]
    estimators = []
    for name, settings in zip(names, listed):
        if names.count(name) > 1:
            raise StudyError(f"estimators: two are named {name!r}; give each a name of its own")
        if not (name.strip() and name.isprintable() and len(name) <= 60):
            raise StudyError(
                f"estimators: a name is 1 to 60 printable characters, not {name[:70]!r}"
            )
        with blaming(f"estimators.{name}"):
            estimators.append(_read(f"estimators.{name}", settings, kernel, h, trim))
    return estimators


def _read(
    key: str, given: dict[str, Any], study_kernel: Kernel, h: list[Rule], trim: float
) -> Estimator:
    settings = mapping(key, given, _KEYS)
    name, get, own = settings["name"], settings.get, "_target_" in settings
    standard = 1 if own else DEGREES.get(name.lower())
    if get("degree", standard) is None:
        raise ValueError(f"{unknown(name, DEGREES)}, or give it a degree or a _target_")
    degree = count(f"{key}.degree", get("degree", standard), 0, MAX_DEGREE)
    highest = MAX_DEGREE if own else degree
    derivative = count(f"{key}.derivative", get("derivative", 0), 0, highest)
    kernel = kernel_named(get("kernel", study_kernel.name), f"{key}.kernel")
    side = SIDES[one_of(f"{key}.side", get("side", "both"), SIDES)]

    rules = bandwidth_rules(f"{key}.h", settings["h"]) if "h" in settings else h
    words = {rule.text for rule in rules}
    for method in words.intersection(METHODS):
        check_method(method, degree, derivative)
    if "own" in words and not own:
        raise ValueError("h: own is for an estimator with a _target_")
    selects = bool(words.intersection(METHODS))
    tuned = selects or bool(words.intersection(OPTIMA)) or get("h_scale") == "equivalent"
    needs = {
        "degree": (not own or tuned, "a built-in fit, or an h that is chosen for one"),
        "kernel": (not own or tuned, "a built-in fit, or an h that is chosen for one"),
        "params": (own, "a _target_"),
        "interval": (not own, "a built-in fit; a _target_ returns its own"),
        "side": (not side or not (own or selects), "a built-in fit at a fixed h"),
        "level": (own or "interval" in settings, "an interval"),
        "residuals": ("interval" in settings, "an interval"),
        "candidates": (bool(words & {"cv", "kfold", "gcv", "aicc"}), "h: cv, kfold, gcv or aicc"),
        "folds": ("kfold" in words, "h: kfold"),
        "partition": ("kfold" in words, "h: kfold"),
        "trim": (selects, "an h that a selector chooses"),
    }
    for option, (met, need) in needs.items():
        if option in settings and not met:
            raise ValueError(f"{key}.{option}: applies only with {need}")

    with blaming(f"{key}.h_scale"):
        if str(get("h_scale")).lower() != "equivalent":
            scale = float(positive(f"{key}.h_scale", number(get("h_scale", 1)))[0])
        elif all(rule.formulas for rule in rules):
            scale = equivalent_scale(
                kernel, study_kernel, max(degree, derivative), derivative, bool(side)
            )
        else:
            raise ValueError("equivalent needs a fixed h; a chosen h already suits its kernel")
    with blaming(f"{key}.level"):
        level = number(get("level", 0.95))
        if not 0 < level < 1:
            raise ValueError(f"must lie between 0 and 1, such as 0.95, not {level:g}")
    candidates = None
    if "candidates" in settings:
        listed = entries(f"{key}.candidates", settings["candidates"])
        candidates = np.unique(positive(f"{key}.candidates", [number(entry) for entry in listed]))
    function = None
    if own:
        with blaming(f"{key}._target_"):
            function = load_function(
                settings["_target_"], mapping(f"{key}.params", get("params", {}))
            )
        settings["_target_"] = function.name
        if "params" in settings:
            settings["params"] = described(function.params)
    # Whoever reads the stored settings has no need to work out a formula such as 19/20.
    trim = read_trim(f"{key}.trim", get("trim", trim))
    numbers = {"degree": degree, "derivative": derivative, "level": level, "trim": trim}
    for option, value in numbers.items():
        if isinstance(get(option), str):
            settings[option] = value
    return Estimator(
        name=name,
        smoother=Smoother(kernel, degree, derivative, side),
        h=rules,
        h_scale=scale,
        interval=one_of(f"{key}.interval", get("interval"), INTERVALS)
        if "interval" in settings
        else None,
        level=level,
        residuals=one_of(f"{key}.residuals", get("residuals", "nn"), RESIDUALS),
        candidates=candidates,
        folds=count(f"{key}.folds", get("folds", 10), 2, 10**6),
        partition=one_of(f"{key}.partition", get("partition", "random"), PARTITIONS),
        trim=trim,
        function=function,
        settings=settings,
    )
