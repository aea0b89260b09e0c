"""Call a user's estimator, and check what it returns."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from estimators.compiled import Floats
from estimators.inference.intervals import Interval, normal_interval
from sim.study.measures import MAX_MEASURES
from sim.user.functions import Offers, UserFunction

OF_INTERVAL = ("centre", "se", "lower", "upper")
FURTHER = "mean_"
"""In front of the names of whatever else a fit returns."""


def columns_of(interval: Interval) -> dict[str, Floats]:
    further = {} if interval.max_bias is None else {FURTHER + "max_bias": interval.max_bias}
    return {key: getattr(interval, key) for key in OF_INTERVAL} | further


def users_fit(
    function: UserFunction, x: Floats, y: Floats, at: Floats, h: Floats | None, offers: Offers
) -> dict[str, Floats]:
    """It is called once if one h serves all points, and otherwise once for each point."""
    if h is None or (len(h) == 1 and h[0] > 0):
        width = None if h is None else float(h[0])
        return checked(function, function(x, y, at, width, offers=offers), len(at))
    blank = partial(np.full, len(at), np.nan)
    result = defaultdict(blank, value=blank())
    for k in np.flatnonzero(h > 0):
        returned = function(x, y, at[k : k + 1], float(h[k]), offers=offers)
        for key, values in checked(function, returned, 1).items():
            result[key][k] = values[0]
    return result


def with_interval(result: dict[str, Floats], level: float) -> dict[str, Floats]:
    """One end alone is a one-sided interval, and a standard error alone a normal one."""
    if "lower" in result or "upper" in result:
        open_ended = np.full(len(result["value"]), np.inf)
        result = {"lower": -open_ended, "upper": open_ended} | result
    elif "se" in result:
        with np.errstate(invalid="ignore"):
            result = result | columns_of(normal_interval(result["value"], result["se"], level))
    return result | {"centre": result["value"]} if len(result) > 1 else result


def checked(function: UserFunction, result: Any, points: int) -> dict[str, Floats]:
    """What a user's estimator returned, as arrays."""
    if isinstance(result, np.ndarray) or not isinstance(result, Mapping | tuple | None):
        return {"value": function.numbers(result, "value", points)}
    expected = "an array, or a mapping with value and any of se, lower, upper and h"
    if not isinstance(result, Mapping):
        raise function.wrong("None" if result is None else "a tuple", expected)
    if "value" not in result:
        raise function.wrong(f"the keys {list(result)}", expected)
    arrays = {}
    for key, values in result.items():
        if key in ("value", "se", "lower", "upper", "h"):
            arrays[key] = function.numbers(values, key, points, one_will_do=key == "h")
        elif isinstance(key, str) and key.isidentifier() and len(result) <= MAX_MEASURES:
            arrays[FURTHER + key] = function.numbers(values, key, points, one_will_do=True)
            if np.isneginf(arrays[FURTHER + key]).any():
                raise function.wrong(f"-inf for {key}", "a number")
        else:
            raise function.wrong(f"the key {key!r}", f"one of at most {MAX_MEASURES} plain names")
    if "se" in arrays and (arrays["se"] < 0).any():
        raise function.wrong("a negative se", "a positive one")
    if "lower" in arrays and "upper" in arrays and (arrays["lower"] > arrays["upper"]).any():
        raise function.wrong("an interval whose lower end is above its upper", "one in order")
    return arrays
