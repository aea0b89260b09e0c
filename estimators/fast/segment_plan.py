"""Plan how windows known in advance are assembled from sums over unsorted data.

The axis is halved into a tree of nodes, each with power sums in its own coordinate t in [-1, 1].
Window edges cut the leaves into segments. A window is then a few terms: the whole nodes inside it,
the segments from its left edge to the end of that leaf, and the segments from the start of another
leaf to its right edge. No term is much wider than h and nothing is ever subtracted, so the sums are
as accurate as if each window had been summed alone.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from estimators.compiled import Floats, Indices, Integers
from estimators.fast.locator import Locator, locator
from estimators.kernels import AT, H, Kernel


class SegmentPlan(NamedTuple):
    """Arrays for `segment_sums`. Its table holds nodes, then partial leaves, then a spare row."""

    locator: Locator
    """Of the segments' upper edges."""
    centres: Floats
    inverse_radii: Floats
    """Of each segment's leaf."""
    leaves: Indices
    """For each leaf in use: its node, first segment and one past its last segment."""
    slots: Indices
    """For each segment: the rows for its leaf's sums up to it, and from it on."""
    merges: Indices
    """(child, parent), from the bottom of the tree up."""
    merge_maps: Floats
    """(a, b) with t_parent = a + b t_child."""
    starts: Indices
    """Window w has the terms starts[w] to starts[w + 1]."""
    rows: Indices
    terms: Floats
    """For each term: a and b with u = a + b t."""
    series: Floats
    """For each term: K as a polynomial in t."""
    extents: Floats
    """For each window: the extent of the data in u, or 1 if that is less."""
    row_count: int


class _Tree(NamedTuple):
    lower: Floats
    upper: Floats
    parent: Integers
    term_part: Integers
    term_node: Integers


def plan_segments(
    kernel: Kernel, degree: int, windows: Floats, span: tuple[float, float], n: int
) -> SegmentPlan:
    """Plan the windows, given as rows (at, h, lower, upper), for n data that lie within `span`."""
    count, widest = _resolution(kernel, degree, n / max(len(windows), 1))
    halves = len(kernel.halves)
    at, h, lower, upper = (np.repeat(column, halves) for column in windows.T)
    half = np.tile(kernel.halves, len(windows))
    lower = np.where(half > 0, np.maximum(lower, at), lower)
    upper = np.where(half < 0, np.minimum(upper, at), upper)
    reach = 1.001 * kernel.reach(degree) * h if kernel.gaussian else np.inf
    near_lower = np.maximum(np.maximum(lower, at - reach), span[0])
    near_upper = np.minimum(np.minimum(upper, at + reach), np.nextafter(span[1], np.inf))
    leaf_width = widest if count <= 3 else min(widest, 0.5)
    tree = _grow(lower, upper, near_lower, near_upper, widest * h, leaf_width * h)
    centre, radius = (tree.lower + tree.upper) / 2, (tree.upper - tree.lower) / 2

    order = np.argsort(tree.term_part, kind="stable")
    part, node = tree.term_part[order], tree.term_node[order]
    from_edge, to_edge = lower[part] > tree.lower[node], upper[part] < tree.upper[node]
    leaf = np.flatnonzero(np.bincount(tree.parent[1:], minlength=len(centre)) == 0)
    leaf = leaf[np.argsort(tree.lower[leaf])]
    cuts = [tree.lower[leaf], tree.upper[:1], lower[part[from_edge]], upper[part[to_edge]]]
    edges = np.unique(np.concatenate(cuts))

    # Segment c lies below edges[c]. The first and last catch what no window reaches.
    owner = leaf[np.searchsorted(tree.lower[leaf], edges[:-1], side="right") - 1]

    slot = np.where(
        from_edge,
        2 * (np.searchsorted(edges, lower[part]) + 1) + 1,
        2 * np.searchsorted(edges, upper[part]),
    )
    partial = from_edge | to_edge
    used_slots, position = np.unique(slot[partial], return_inverse=True)
    spare = len(centre) + len(used_slots)
    slots = np.full(2 * len(edges) + 2, spare)
    slots[used_slots] = np.arange(len(centre), spare)
    rows = node.copy()
    rows[partial] = len(centre) + position

    needed = np.zeros(len(centre), dtype=bool)
    needed[node] = True
    while (missing := needed[tree.parent] & ~needed).any():
        needed |= missing
    child = np.flatnonzero(needed[tree.parent])[::-1]
    child = child[child > 0]
    parent, leaf = tree.parent[child], leaf[needed[leaf]]
    first, last = (np.searchsorted(edges, end[leaf]) + 1 for end in (tree.lower, tree.upper))

    a, b = (centre[node] - at[part]) / h[part], radius[node] / h[part]
    return SegmentPlan(
        locator=locator(edges, min(max(2**16 // len(edges), 4), 256)),
        centres=np.pad(centre[owner], 1),
        inverse_radii=np.pad(1 / radius[owner], 1),
        leaves=np.column_stack([leaf, first, last]).astype(np.uint32),
        slots=slots.reshape(-1, 2).astype(np.uint32),
        merges=np.column_stack([child, parent]).astype(np.uint32),
        merge_maps=np.column_stack([centre[child] - centre[parent], radius[child]])
        / radius[parent, None],
        starts=np.searchsorted(part, halves * np.arange(len(windows) + 1)).astype(np.uint32),
        rows=rows.astype(np.uint32),
        terms=np.column_stack([a, b]),
        series=np.ascontiguousarray(_local_series(kernel, count, a, b, half[part])),
        extents=np.minimum(
            (np.maximum(span[1], windows[:, AT]) - np.minimum(span[0], windows[:, AT]))
            / windows[:, H],
            1,
        ),
        row_count=spare + 1,
    )


def _resolution(kernel: Kernel, degree: int, points_per_window: float) -> tuple[int, float]:
    """How many coefficients give the kernel on a node, and the widest node, in units of h.

    The Gaussian and the cosine are approximated, to about 1e-14. Narrow nodes cost less for each
    point, and more for each window. High powers need them, or they cancel in the shift to u.
    """
    exact, widest = len(kernel.shape.series), 2.001 if degree < 3 else 1.001
    if not kernel.gaussian and exact <= 19:
        return exact, widest
    return (10, 0.25) if points_per_window > 400 else (19, widest)


def _grow(
    lower: Floats,
    upper: Floats,
    near_lower: Floats,
    near_upper: Floats,
    widest: Floats,
    leaf_width: Floats,
) -> _Tree:
    """Halve the axis level by level until every part of a window is a few terms.

    A part may take only data in [lower, upper), and must take all in [near_lower, near_upper).
    """
    part = np.flatnonzero(near_lower < near_upper)
    node = np.zeros(len(part), dtype=np.int64)
    left = np.array([near_lower[part].min() if len(part) else 0.0])
    right = np.array([near_upper[part].max() if len(part) else 1.0])
    if right[0] - left[0] < 1e-290:
        right = left + 1e-290
    parent, offset, levels = np.zeros(1, dtype=np.int64), 0, []
    while len(left):
        middle = (left + right) / 2
        width = (right - left)[node]
        cut_left, cut_right = lower[part] > left[node], upper[part] < right[node]
        whole = ~cut_left & ~cut_right & (width <= widest[part])
        split = np.zeros(len(left), dtype=bool)
        split[node[~whole & ((cut_left & cut_right) | (width > leaf_width[part]))]] = True
        split &= (left < middle) & (middle < right)
        done = whole | ~split[node]
        levels.append((left, right, parent, part[done], node[done] + offset))

        part, node = part[~done], node[~done]
        low, high = near_lower[part] < middle[node], near_upper[part] > middle[node]
        rank, count = np.cumsum(split)[node] - 1, np.count_nonzero(split)
        part = np.concatenate([part[low], part[high]])
        node = np.concatenate([rank[low], rank[high] + count])
        parents = np.flatnonzero(split) + offset
        parent, offset = np.concatenate([parents, parents]), offset + len(left)
        left = np.concatenate([left[split], middle[split]])
        right = np.concatenate([middle[split], right[split]])
    return _Tree(*(np.concatenate(part) for part in zip(*levels)))


def _local_series(kernel: Kernel, count: int, a: Floats, b: Floats, half: Integers) -> Floats:
    """K(a + b t) / K(0) as a polynomial in t, by Chebyshev interpolation."""
    t, to_chebyshev, to_powers = _interpolation(count)
    u = np.where(half < 0, -1, 1)[:, None] * (a[:, None] + b[:, None] * t)
    # In two steps: the product of the two matrices has large entries, and would cancel.
    return kernel.branch(u) @ to_chebyshev @ to_powers


@cache
def _interpolation(count: int) -> tuple[Floats, Floats, Floats]:
    t = chebyshev.chebpts1(count)
    to_powers = np.zeros((count, count))
    for k, unit in enumerate(np.eye(count)):
        to_powers[k, : k + 1] = chebyshev.cheb2poly(unit)
    return t, np.linalg.inv(chebyshev.chebvander(t, count - 1)).T, to_powers
