"""Cut an interval into pieces on each of which a function is a polynomial, to rounding."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from estimators.types import Booleans, Floats

_NODES = chebyshev.chebpts1(24)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, 23)).T
_MAX_PIECES = 20_000
_EPS = np.finfo(float).eps
_CLOSER = 4.0 ** np.arange(1, 21)
NO_LANDMARKS = np.empty(0)


def series_on(function: Callable[[Floats], Floats], left: Floats, right: Floats) -> Floats:
    """Return the Chebyshev series of the function on each piece."""
    x = (left + right)[:, None] / 2 + (right - left)[:, None] / 2 * _NODES
    with np.errstate(all="ignore"):
        return function(x) @ _TO_SERIES


def closing_in(landmarks: Floats, probes: Floats) -> tuple[Floats, Floats]:
    """Return points that approach each landmark from both sides, within the sorted probes' range.

    The second result is how many times closer each is than the probes there are to one another.
    """
    after = np.clip(np.searchsorted(probes, landmarks), 1, len(probes) - 1)
    gap = probes[np.minimum(after + 1, len(probes) - 1)] - probes[np.maximum(after - 2, 0)]
    closer = np.broadcast_to(np.append(-_CLOSER, _CLOSER), (len(landmarks), 2 * len(_CLOSER)))
    points = landmarks[:, None] + gap[:, None] / closer
    inside = (points > probes[0]) & (points < probes[-1])
    return points[inside], np.abs(closer[inside])


def resolve(
    function: Callable[[Floats], Floats],
    edges: Floats,
    probes: Floats,
    scale: float,
    landmarks: Floats = NO_LANDMARKS,
) -> tuple[Floats, Booleans]:
    """Halve the pieces between `edges` until the function is smooth on each.

    Rounding at the function's usual size, `scale`, counts as smooth. The series must also match the
    function at the sorted `probes` and close to the `landmarks`, so that a narrow bump cannot hide
    between the nodes. Returns the new edges, and which pieces stayed rough: those a few thousand
    roundings wide at a singularity, and any left when the function needed too many.
    """
    probes = probes[(probes > edges[0]) & (probes < edges[-1])]
    near, closer = closing_in(landmarks, np.concatenate([edges[:1], probes, edges[-1:]]))
    # Close to a landmark, a miss counts only if it could hold 1e-9 of the function's integral.
    allowed = np.append(np.zeros(len(probes)), 1e-6 * scale * closer)
    probes = np.append(probes, near)
    values = function(probes)
    narrowest = 1e-70 * np.diff(edges).min()
    left, right = edges[:-1], edges[1:]
    finished: list[tuple[Floats, Booleans]] = []
    while len(left):
        series, width = series_on(function, left, right), right - left
        size, far = np.abs(series), np.maximum(np.abs(left), np.abs(right))
        with np.errstate(all="ignore"):
            rounding_of_x = 4 * _EPS * far * size[:, 1:].sum(axis=1) / width
            tolerance = 1e-13 * size.sum(axis=1) + rounding_of_x + 2 * _EPS * scale
            rough = ~(size[:, 16:].max(axis=1) <= tolerance) & np.isfinite(series).any(axis=1)
            piece = np.searchsorted(left, probes, side="right") - 1
            due = ~rough[piece]
            t = (2 * probes[due] - (left + right)[piece[due]]) / width[piece[due]]
            miss = np.abs(chebyshev.chebval(t, series[piece[due]].T, tensor=False) - values[due])
            rough[piece[due][miss > 1e3 * tolerance[piece[due]] + allowed[due]]] = True

        split = rough & (width > np.maximum(2.0**-40 * far, narrowest))
        if sum(len(part) for part, _ in finished) + 2 * len(left) > _MAX_PIECES:
            split[:] = False
        rough &= ~(size[:, 16:].max(axis=1) <= 1e3 * tolerance)
        finished.append((left[~split], rough[~split]))
        probes, values, allowed = (array[split[piece]] for array in (probes, values, allowed))
        middle = (left + right)[split] / 2
        left = np.column_stack([left[split], middle]).ravel()
        right = np.column_stack([middle, right[split]]).ravel()
    starts, stayed_rough = (np.concatenate(part) for part in zip(*finished))
    order = np.argsort(starts)
    return np.append(starts[order], edges[-1]), stayed_rough[order]


def integral(
    function: Callable[[Floats], Floats], edges: Floats, probes: Floats, landmarks: Floats
) -> float:
    """Integrate from the first edge to the last. Return NaN if the function stays rough."""
    edges, rough = resolve(function, edges, probes, 0.0, landmarks)
    series = chebyshev.chebint(series_on(function, edges[:-1], edges[1:]), lbnd=-1, axis=1)
    parts = series.sum(axis=1) * np.diff(edges) / 2
    return float(parts.sum()) if np.abs(parts[rough]).sum() <= 1e-9 * abs(parts.sum()) else np.nan


def even_probes(lower: float, upper: float) -> Floats:
    """Return points across an interval that miss round numbers, where a formula may be 0/0."""
    return lower + (upper - lower) * (np.arange(4096) + np.pi / 7) / 4096
