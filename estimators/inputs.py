"""Checks on what callers pass in: lenient about the form, strict about the meaning."""

import difflib
from collections.abc import Collection
from dataclasses import replace
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from estimators.compiled import Floats, Integers
from estimators.fast.sandwich import RESIDUALS
from estimators.kernels import KERNELS, Kernel
from estimators.sample import NO_CLUSTERS, NO_WEIGHTS, Data, levelled

MAX_DEGREE = 8


def one_of(name: str, value: Any, valid: Collection[str]) -> str:
    """`value` in lower case, if it is one of the valid words."""
    word = str(value).strip().lower()
    if word not in valid:
        raise ValueError(f"{name}: {unknown(value, valid)}")
    return word


def unknown(value: Any, valid: Collection[str]) -> str:
    """Words that say a name is not known, with the nearest valid one."""
    close = difflib.get_close_matches(str(value), list(valid), n=1)
    hint = f" (did you mean {close[0]}?)" if close else ""
    return f"{str(value)[:60]!r} is not known{hint}. Choose from {', '.join(valid) or 'nothing'}"


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    """`value` as an int, if it is a whole number in the range. 1e4 is one, and True is not."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number: Any = value
        if least <= number <= most and number == int(number):
            return int(number)
    raise ValueError(f"{name}: must be a whole number from {least} to {most:,}, not {value!r}")


def share(name: str, value: Any) -> float:
    if isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= 1:
        return float(value)
    raise ValueError(f"{name}: must be a number from 0 to 1, not {value!r}")


def smoothness_bound(value: Any) -> float | str:
    """A bound on |m''|, or the word for estimating one."""
    if isinstance(value, str) and value.strip().lower() == "rule_of_thumb":
        return "rule_of_thumb"
    if isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < np.inf:
        return float(value)
    raise ValueError(f"smoothness: must be a number from 0 up, or rule_of_thumb, not {value!r}")


def residuals_for(data: Data, residuals: str | None) -> str:
    """Neighbours may differ in variance if the weights are unequal, so nn is then no default."""
    if residuals is None:
        return "cluster" if len(data.clusters) else "hc2" if len(data.weights) else "nn"
    word = one_of("residuals", residuals, RESIDUALS)
    if word == "cluster" and not len(data.clusters):
        raise ValueError("residuals: cluster needs a fit that was given `cluster`")
    return word


def kernel_named(kernel: Any, name: str = "kernel") -> Kernel:
    return KERNELS[one_of(name, kernel, KERNELS)]


def kernel_for(kernel: Any, *positions: Any) -> Kernel:
    """The kernel, with edges as sharp as the least precise of the positions, such as float32."""
    named, types = kernel_named(kernel), (np.asarray(values).dtype for values in positions)
    edge = max((float(np.finfo(kind).eps) for kind in types if kind.kind == "f"), default=0.0)
    return replace(named, edge=edge) if edge > named.edge else named


def paired(**columns: Any) -> None:
    """Refuse pandas objects whose labels pair their rows otherwise than their positions do."""
    indexes = {name: column.index for name, column in columns.items() if hasattr(column, "iloc")}
    for (first, a), (second, b) in combinations(indexes.items(), 2):
        if len(a) == len(b) and not a.equals(b) and not set(a).isdisjoint(b):
            raise ValueError(
                f"{first} and {second}: their index labels are not in the same order, so it is not "
                f"clear which rows pair. Pass {second}.loc[{first}.index] to pair them by label, "
                f"or {second}.to_numpy() to pair them by position"
            )


def vector(name: str, values: ArrayLike) -> Floats:
    """`values` as a contiguous vector of finite doubles."""
    array = np.asanyarray(values)
    if array.dtype.kind in "cmM" or np.ma.is_masked(array):
        raise ValueError(f"{name}: must hold plain real numbers, not complex, dated or masked ones")
    try:
        array = np.require(np.atleast_1d(array), float, ["C", "W", "E"])
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name}: must hold numbers ({error})") from None
    if array.size != max(array.shape) and array.size:
        raise ValueError(f"{name}: must be one column of numbers, not of shape {array.shape}")
    array = array.ravel()
    finite = np.isfinite(array)
    if not finite.all():
        row = int(finite.argmin())
        raise ValueError(f"{name}: must be finite, but entry {row} is {array[row]}")
    return array


def positive(name: str, values: ArrayLike) -> Floats:
    array = vector(name, values)
    if not array.size or array.min() <= 0:
        raise ValueError(f"{name}: must be positive, not {array.min() if array.size else 'empty'}")
    return array


def for_each(name: str, values: ArrayLike, points: int) -> Floats:
    """A positive number for each point, from one or from as many."""
    if (isinstance(values, str) and values.isidentifier()) or hasattr(values, "candidates"):
        raise ValueError(f"{name}: must be a number, such as select_bandwidth(x, y, 'cv').h")
    array = positive(name, values)
    if len(array) not in (1, points):
        raise ValueError(f"{name}: must be one number or one for each of the {points} points")
    return np.resize(array, points)


def cluster_numbers(labels: ArrayLike) -> Integers:
    """Labels of any kind as numbers from 0."""
    array = np.asarray(labels)
    if array.ndim != 1:
        raise ValueError(f"cluster: must be one column of labels, not of shape {array.shape}")
    if array.dtype.kind in "iu" and len(array) and 0 <= array.min() <= array.max() < len(array):
        return array.astype(np.int64)
    # As objects, so that a NaN among strings stays one.
    listed = np.asarray(labels, dtype=object).tolist()
    numbers = {label: k for k, label in enumerate(dict.fromkeys(listed))}
    for label in numbers:
        if label is None or repr(label) == "<NA>" or label != label:
            raise ValueError(f"cluster: a row has no label, but {label!r}")
    return np.array([numbers[label] for label in listed], dtype=np.int64)


def sample(
    x: ArrayLike, y: ArrayLike, weights: ArrayLike | None, cluster: ArrayLike | None = None
) -> Data:
    """The checked rows, without those of weight zero."""
    paired(x=x, y=y, weights=weights, cluster=cluster)
    x, y = vector("x", x), vector("y", y)
    if len(x) != len(y):
        raise ValueError(f"x and y: must be of one length, not {len(x)} and {len(y)}")
    if not len(x):
        raise ValueError("x and y: hold no rows")
    clusters = NO_CLUSTERS if cluster is None else cluster_numbers(cluster)
    if cluster is not None and len(clusters) != len(x):
        raise ValueError(f"cluster: must be one for each of {len(x)} rows, not {len(clusters)}")
    if weights is None:
        return levelled(x, y)._replace(clusters=clusters)
    own = vector("weights", weights)
    if len(own) != len(x):
        raise ValueError(f"weights: must be one for each of {len(x)} rows, not {len(own)}")
    if own.min() < 0 or own.max() == 0:
        raise ValueError(f"weights: must be positive or zero, and not all zero: {own.min()}")
    x, y, own, _, clusters = Data(x, y, own / own.max(), 0.0, clusters).rows(np.flatnonzero(own))
    return levelled(x, y, own if own.min() < 1 else NO_WEIGHTS)._replace(clusters=clusters)
