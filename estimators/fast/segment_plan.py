"""Plan how windows known in advance are assembled from sums over unsorted data.

The axis is cut into trees of nodes, each with power sums in its own coordinate t in [-1, 1].
Window edges cut the leaves into segments. A window is then a few terms: the whole nodes inside it,
the segments from its left edge to the end of that leaf, and the segments from the start of another
leaf to its right edge. No term is much wider than h and nothing is ever subtracted, so the sums are
as accurate as if each window had been summed alone.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from estimators.compiled import Size, size
from estimators.fast.locator import Locator, locator
from estimators.kernels import AT, H, Kernel
from estimators.types import Booleans, Floats, Indices, Integers

WINDOWS_AT_ONCE = 20_000
"""The most windows that are planned at once, which bounds the memory of a plan."""

# The columns of a plan's leaves, slots and merges, and of its maps a + b t.
NODE, FIRST, STOP = range(3)
UP_TO_IT, FROM_IT = range(2)
CHILD, PARENT = range(2)
SHIFT, SCALE = range(2)


class Merging(NamedTuple):
    """How the segments' sums add up to the table: nodes, then partial leaves, then a spare row."""

    leaves: Indices
    """A row for each leaf in use: its node, its first segment and one past its last."""
    slots: Indices
    """A row for each segment: where the table holds its leaf's sums up to it, and from it on."""
    merges: Indices
    """The pairs (child, parent) of nodes, from the bottom of the tree up."""
    maps: Floats
    """A row (a, b) for each of those pairs, such that t_parent = a + b t_child."""


class Assembly(NamedTuple):
    """How the windows are put together from rows of the table, which are their terms."""

    starts: Indices
    """Window w has the terms starts[w] to starts[w + 1]."""
    rows: Indices
    maps: Floats
    """A row (a, b) for each term, such that the window's u is a + b t on the term's node."""
    series: Floats
    """A row for each term, with the coefficients of K as a polynomial in t."""
    extents: Floats
    """The extent of the data in each window's u, or 1 if that is less."""


class SegmentPlan(NamedTuple):
    """The arrays that take `segment_sums` from points to segments, to a table, to windows."""

    locator: Locator
    """Finds the segment of a point, among the segments' upper edges."""
    centres: Floats
    inverse_radii: Floats
    """The inverse of the radius of each segment's leaf, whose centre is in `centres`."""
    merging: Merging
    assembly: Assembly
    row_count: int

    @property
    def term_count(self) -> Size:
        """The number Q of the kernel's coefficients, as a constant of the compiled code."""
        return size(self.assembly.series.shape[1])


class _Parts(NamedTuple):
    """The stretches of the windows on which K has one formula: each window, or its two halves."""

    at: Floats
    h: Floats
    half: Integers
    lower: Floats
    upper: Floats
    """A part may take only data in [lower, upper)."""
    near_lower: Floats
    near_upper: Floats
    """A part must take all data in [near_lower, near_upper), where its weights matter."""


class _Tree(NamedTuple):
    """Nodes [lower, upper), from the roots down, and the terms of the parts.

    A term is the data that a part takes from one node. The terms run part after part.
    """

    lower: Floats
    upper: Floats
    parent: Integers
    """A root is its own parent."""
    leaves: Integers
    """The nodes that have no children, from left to right."""
    term_part: Integers
    term_node: Integers

    @property
    def centre(self) -> Floats:
        return (self.lower + self.upper) / 2

    @property
    def radius(self) -> Floats:
        return (self.upper - self.lower) / 2


def plan_segments(
    kernel: Kernel, degree: int, windows: Floats, span: tuple[float, float], n: int
) -> SegmentPlan:
    """Plan the windows, given as rows (at, h, lower, upper), for n data that lie within `span`."""
    count, widest = _resolution(kernel, degree, n / max(len(windows), 1))
    parts = _parts(kernel, degree, windows, span)
    leaf_width = widest if count <= 3 else min(widest, 0.5)
    tree = _grow(parts, widest * parts.h, leaf_width * parts.h)
    centre, radius, leaves = tree.centre, tree.radius, tree.leaves

    edges, slots, rows, spare_row = _segments(tree, parts)
    # Segment c lies below edges[c]. The first and last catch what no window reaches.
    leaf_of_segment = leaves[np.searchsorted(tree.lower[leaves], edges[:-1], side="right") - 1]

    # Only the nodes that terms use, and all below those, need their sums.
    needed = _with_descendants(tree, tree.term_node)
    is_root = tree.parent == np.arange(len(needed))
    children = np.flatnonzero(needed[tree.parent] & ~is_root)[::-1]
    leaves, parents = leaves[needed[leaves]], tree.parent[children]
    first, last = (np.searchsorted(edges, end[leaves]) + 1 for end in (tree.lower, tree.upper))

    # On a term's node, the window's u is a + b t.
    part, node = tree.term_part, tree.term_node
    a, b = (centre[node] - parts.at[part]) / parts.h[part], radius[node] / parts.h[part]
    first_parts = len(kernel.halves) * np.arange(len(windows) + 1)
    extents = np.maximum(span[1], windows[:, AT]) - np.minimum(span[0], windows[:, AT])
    merging = Merging(
        leaves=np.column_stack([leaves, first, last]).astype(np.uint32),
        slots=slots.astype(np.uint32),
        merges=np.column_stack([children, parents]).astype(np.uint32),
        maps=np.column_stack([centre[children] - centre[parents], radius[children]])
        / radius[parents, None],
    )
    assembly = Assembly(
        starts=np.searchsorted(part, first_parts).astype(np.uint32),
        rows=rows.astype(np.uint32),
        maps=np.column_stack([a, b]),
        series=np.ascontiguousarray(_local_series(kernel, count, a, b, parts.half[part])),
        extents=np.minimum(extents / windows[:, H], 1),
    )
    return SegmentPlan(
        locator=locator(edges, min(max(2**16 // len(edges), 4), 256)),
        centres=np.concatenate([[0], centre[leaf_of_segment], [0]]),
        inverse_radii=np.concatenate([[0], 1 / radius[leaf_of_segment], [0]]),
        merging=merging,
        assembly=assembly,
        row_count=spare_row + 1,
    )


def _parts(kernel: Kernel, degree: int, windows: Floats, span: tuple[float, float]) -> _Parts:
    """Cut each window at its centre if K has a kink there, and find how far its weights reach."""
    at, h, lower, upper = (np.repeat(column, len(kernel.halves)) for column in windows.T)
    half = np.tile(kernel.halves, len(windows))
    lower = np.where(half > 0, np.maximum(lower, at), lower)
    upper = np.where(half < 0, np.minimum(upper, at), upper)
    reach = 1.001 * kernel.reach(degree) * h if kernel.gaussian else np.inf
    near_lower = np.maximum(np.maximum(lower, at - reach), span[0])
    near_upper = np.minimum(np.minimum(upper, at + reach), np.nextafter(span[1], np.inf))
    return _Parts(at, h, half, lower, upper, near_lower, near_upper)


def _segments(tree: _Tree, parts: _Parts) -> tuple[Floats, Integers, Integers, int]:
    """Cut the leaves at the windows' edges, and give each term its row in the table of sums.

    A term that is a whole node reads that node's row. One that a window's edge cuts reads a running
    sum over the segments of a leaf: those from the edge on, or those up to it. Each running sum
    that a term reads gets a row after the nodes', and all the others are written to one spare row.

    Returns the segments' upper edges, their `slots`, each term's row, and the spare row.
    """
    lower, upper, node = parts.lower[tree.term_part], parts.upper[tree.term_part], tree.term_node
    from_edge, to_edge = lower > tree.lower[node], upper < tree.upper[node]
    cuts = tree.lower[tree.leaves], tree.upper[tree.leaves[-1:]], lower[from_edge], upper[to_edge]
    edges = np.unique(np.concatenate(cuts))
    # Segment c has slot 2c for the sum up to it, and slot 2c + 1 for the sum from it on.
    first_segment, last_segment = edges.searchsorted(lower) + 1, edges.searchsorted(upper)
    slot, is_cut = np.where(from_edge, 2 * first_segment + 1, 2 * last_segment), from_edge | to_edge
    is_read = np.bincount(slot[is_cut], minlength=2 * len(edges) + 2) > 0
    spare_row = len(tree.lower) + int(np.count_nonzero(is_read))
    slots = np.full(len(is_read), spare_row)
    slots[is_read] = np.arange(len(tree.lower), spare_row)
    return edges, slots.reshape(-1, 2), np.where(is_cut, slots[slot], node), spare_row


def _with_descendants(tree: _Tree, nodes: Integers) -> Booleans:
    """Mark these nodes, and all that lie below them."""
    marked = np.zeros(len(tree.lower), dtype=bool)
    marked[nodes] = True
    while (missing := marked[tree.parent] & ~marked).any():
        marked |= missing
    return marked


def _resolution(kernel: Kernel, degree: int, points_per_window: float) -> tuple[int, float]:
    """Return how many coefficients give the kernel on a node, and the widest node, in units of h.

    The Gaussian and the cosine are approximated, to about 1e-14. Narrow nodes cost less for each
    point, and more for each window. High powers need them, or they cancel in the shift to u.
    """
    exact, widest = len(kernel.shape.series), 2.001 if degree < 3 else 1.001
    if not kernel.gaussian and exact <= 19:
        return exact, widest
    return (10, 0.25) if points_per_window > 400 else (19, widest)


def _roots(parts: _Parts, widest: Floats) -> tuple[Floats, Floats, Integers, Integers]:
    """Cut the axis into equal nodes that some part could take whole, but no more nodes than parts.

    Returns the nodes' lower and upper ends, and the part and the node of each pair that overlaps.
    """
    part = np.flatnonzero(parts.near_lower < parts.near_upper)
    if not len(part):
        return np.zeros(1), np.ones(1), part, part
    lower, upper = parts.near_lower[part], parts.near_upper[part]
    start, stop, width, count = lower.min(), upper.max(), widest.max(), 1
    stop = max(stop, start + 1e-290)
    while (stop - start) / count > width and 2 * count <= len(part):
        count *= 2
    ends = np.unique(np.linspace(start, stop, count + 1))
    first = ends.searchsorted(lower, side="right") - 1
    overlaps = ends.searchsorted(upper) - first
    earlier_pairs = overlaps.cumsum() - overlaps
    node = np.arange(overlaps.sum()) + (first - earlier_pairs).repeat(overlaps)
    return ends[:-1], ends[1:], part.repeat(overlaps), node


def _grow(parts: _Parts, widest: Floats, leaf_width: Floats) -> _Tree:
    """Halve the roots step by step, until every part of a window is a few terms.

    For each part, a whole node may be `widest` wide, and one that its edge cuts `leaf_width`.
    """
    _, _, _, lower, upper, near_lower, near_upper = parts
    # Each entry of `part` and `node` is a pair that overlaps, and is not yet a term.
    left, right, part, node = _roots(parts, widest)
    parent, offset, depths = np.arange(len(left)), 0, []
    while len(left):
        middle = (left + right) / 2
        width = (right - left)[node]
        cut_left, cut_right = lower[part] > left[node], upper[part] < right[node]
        whole = ~cut_left & ~cut_right & (width <= widest[part])
        # A node is split if some part has both edges in it, or finds it too wide.
        split = np.zeros(len(left), dtype=bool)
        split[node[~whole & ((cut_left & cut_right) | (width > leaf_width[part]))]] = True
        split &= (left < middle) & (middle < right)
        done = whole | ~split[node]
        depths.append((left, right, parent, split, part[done], node[done] + offset))

        # The other pairs pass to the halves that they overlap: all left halves, then all right.
        part, node = part[~done], node[~done]
        low, high = near_lower[part] < middle[node], near_upper[part] > middle[node]
        rank, count = split.cumsum()[node] - 1, np.count_nonzero(split)
        part = np.concatenate([part[low], part[high]])
        node = np.concatenate([rank[low], rank[high] + count])
        parents = np.flatnonzero(split) + offset
        parent, offset = np.concatenate([parents, parents]), offset + len(left)
        left = np.concatenate([left[split], middle[split]])
        right = np.concatenate([middle[split], right[split]])
    left, right, parent, split, part, node = map(np.concatenate, zip(*depths))
    leaves, order = np.flatnonzero(~split), part.argsort(kind="stable")
    return _Tree(left, right, parent, leaves[left[leaves].argsort()], part[order], node[order])


def _local_series(kernel: Kernel, count: int, a: Floats, b: Floats, half: Integers) -> Floats:
    """Return K(a + b t) / K(0) as a polynomial in t, by Chebyshev interpolation."""
    t, to_chebyshev, to_powers = _interpolation(count)
    u = np.where(half < 0, -1.0, 1.0) * (a + b * t[:, None])
    # In two steps: the product of the two matrices has large entries, and would cancel.
    return kernel.branch(u).T @ to_chebyshev @ to_powers


@cache
def _interpolation(count: int) -> tuple[Floats, Floats, Floats]:
    t = chebyshev.chebpts1(count)
    to_powers = np.zeros((count, count))
    for k, unit in enumerate(np.eye(count)):
        to_powers[k, : k + 1] = chebyshev.cheb2poly(unit)
    return t, np.linalg.inv(chebyshev.chebvander(t, count - 1)).T, to_powers
