"""Gather the moments of planned windows in one pass over unsorted data, at cost n + windows.

In the compiled functions M is the number of power sums, J the number of moments and Q the number
of the kernel's coefficients, with M = J + Q - 1.
"""

from typing import NamedTuple

import numpy as np

from estimators.compiled import Size, compiled, inlined, size, spliced, unroll_in_caller
from estimators.fast.columns import in_columns
from estimators.fast.locator import BLOCK, locate
from estimators.fast.near_rows import GLANCE, copy_within
from estimators.fast.quads import (
    Quad,
    Row,
    borrowed,
    empty_quads,
    if_above,
    quad,
    row_of,
    scratch_row,
    transpose,
)
from estimators.fast.segment_plan import (
    CHILD,
    FIRST,
    FROM_IT,
    NODE,
    PARENT,
    SCALE,
    SHIFT,
    STOP,
    UP_TO_IT,
    Assembly,
    Merging,
    SegmentPlan,
    plan_segments,
)
from estimators.fast.solver import (
    MASS,
    add_point,
    add_shifted,
    add_term,
    clear,
    copy_row,
    stray_mass,
)
from estimators.kernels import H, Kernel
from estimators.types import Floats, Indices

_FEW_SUMS = 7
"""So many power sums of each channel can be kept in registers, or nearly so."""


class Workspace(NamedTuple):
    """Scratch for the sums of one plan. Build one with `workspace`."""

    segments: Floats
    """Each segment's sums, which are zero between samples."""
    table: Floats
    found: Indices
    """The segment of each point in a block."""
    near: Floats
    """The points of a block that some window reaches: x and two responses, in rows."""


def segment_moments(
    x: Floats, y: Floats, weights: Floats, windows: Floats, kernel: Kernel, degree: int
) -> Floats:
    """Return the moments of each window (at, h, lower, upper), as `columns` lays them out."""
    span = -np.inf, np.inf
    if np.ptp(x[:: len(x) // 100 + 1]) < windows[:, H].max(initial=0):
        span = x.min(), x.max()  # Worth a pass over the data only if h may be wider than they are.
    plan = plan_segments(kernel, degree, windows, span, len(x))
    moments = empty_quads(len(windows), 2 * degree + 2)
    sizes = size(2 * degree + 1), plan.term_count
    # A block is long enough that adding its sums to the totals costs little.
    work = workspace(plan, degree, block=4 * BLOCK + 32 * len(plan.centres))
    masses = np.zeros(len(plan.centres), float if len(weights) else np.int32)
    _gather(plan, x, y, weights if len(weights) else None, work, masses, moments, *sizes)
    moments[:, -1, MASS] += stray_mass(kernel, len(x))
    return in_columns(moments)


class PlannedSums:
    """The moments of the same windows in many samples."""

    def __init__(
        self, kernel: Kernel, degree: int, windows: Floats, span: tuple[float, float], n: int
    ) -> None:
        self.degree, self.plan = degree, plan_segments(kernel, degree, windows, span, n)

    def moments(self, x: Floats, a: Floats, b: Floats) -> Floats:
        """Return the moments of two responses, in the shape (samples, windows, J + 1, 4)."""
        plan, J = self.plan, 2 * self.degree + 1
        moments = empty_quads(len(x), len(plan.assembly.extents), J + 1)
        sizes, work = (size(J), plan.term_count), workspace(plan, self.degree)
        _gather_rows(plan, np.ascontiguousarray(x), a, b, work, moments, *sizes)
        return moments


@compiled
def _gather_rows(
    plan: SegmentPlan,
    x: Floats,
    a: Floats,
    b: Floats,
    work: Workspace,
    moments: Floats,
    moment_count: Size,
    term_count: Size,
) -> None:
    J, Q, windows = len(moment_count), len(term_count), moments.shape[1]
    plan, x, a, b, work = borrowed((plan, x, a, b, work))
    for r in range(len(x)):
        sum_sample(plan, x[r], a[r], b[r], work, J + Q - 1)
        for w in range(windows):
            own = row_of(moments) + (r * windows + w) * (J + 1)
            window_moments(plan.assembly, row_of(work.table), w, J, Q, own)


@spliced
def sum_sample(plan: SegmentPlan, x: Floats, a: Floats, b: Floats, work: Workspace, M: int) -> None:
    """Fill the table with one sample's sums of ones and of two responses.

    If few points seem to lie within any window, the rest are dropped first. That
    reads x as one stretch of memory.
    """
    segments, found, near = row_of(work.segments), work.found, work.near
    lower, upper = plan.locator.edges[0], plan.locator.edges[-2]
    seen, reached = min(len(x), GLANCE), 0
    for i in range(seen):
        reached += (lower <= x[i]) & (x[i] < upper)
    for start in range(0, len(x), BLOCK):
        xs, firsts, seconds = x[start : start + BLOCK], a[start:], b[start:]
        if 2 * reached < seen:
            count = copy_within(lower, upper, xs, firsts, seconds, near)
            xs, firsts, seconds = near[0][:count], near[1], near[2]
        if M <= _FEW_SUMS and len(plan.centres) == 3:  # The first and last are for rows outside.
            done = _add_by_fours(plan, xs, firsts, seconds, segments + M, M)
            xs, firsts, seconds = xs[done:], firsts[done:], seconds[done:]
        locate(plan.locator, xs, found)
        for i in range(len(xs)):
            t = (xs[i] - plan.centres[found[i]]) * plan.inverse_radii[found[i]]
            channels = quad(1.0, firsts[i], seconds[i], 0.0)
            add_point(segments + np.int64(found[i]) * M, M, t, channels)
    _fill_table(plan.merging, segments, row_of(work.table), M)


@inlined
def _add_by_fours(plan: SegmentPlan, x: Floats, a: Floats, b: Floats, sums: Row, M: int) -> int:
    """Add rows to the sums of a plan's only segment, four at a time. Returns how many it took.

    Added one by one to the same place in memory, each would wait for the one before.
    """
    unroll_in_caller()
    lower, upper = plan.locator.edges[0], plan.locator.edges[1]
    centre, inverse_radius, lanes = plan.centres[1], plan.inverse_radii[1], scratch_row()
    clear(lanes, 3 * M)
    for i in range(len(x) // 4):
        xs, firsts, seconds = _four(x, i), _four(a, i), _four(b, i)
        power = if_above(lower, xs, 0.0, if_above(upper, xs, 1.0, 0.0))
        t = if_above(power, 0.0, (xs - centre) * inverse_radius, 0.0)
        firsts, seconds = if_above(power, 0.0, firsts, 0.0), if_above(power, 0.0, seconds, 0.0)
        for k in range(M):
            lanes[3 * k] += power
            lanes[3 * k + 1] += power * firsts
            lanes[3 * k + 2] += power * seconds
            power *= t
    for k in range(M):
        p, q, r, s = transpose(lanes[3 * k], lanes[3 * k + 1], lanes[3 * k + 2], 0.0)
        sums[k] += (p + q) + (r + s)
    return len(x) // 4 * 4


@inlined
def _four(values: Floats, i: int) -> Quad:
    """Unlike `four_at`, this also reads an array that is not contiguous."""
    return quad(values[4 * i], values[4 * i + 1], values[4 * i + 2], values[4 * i + 3])


def workspace(plan: SegmentPlan, degree: int, block: int = BLOCK) -> Workspace:
    M = 2 * degree + len(plan.term_count)
    segments = empty_quads(len(plan.centres), M)
    segments.fill(0)
    found, near = np.empty(block, np.uint32), np.empty((3, BLOCK))
    return Workspace(segments, empty_quads(plan.row_count, M), found, near)


@compiled
def _gather(
    plan: SegmentPlan,
    x: Floats,
    y: Floats,
    weights: Floats | None,
    work: Workspace,
    masses: Floats | Indices,
    moments: Floats,
    moment_count: Size,
    term_count: Size,
) -> None:
    """Write the moments of one response, keeping the segments' sums small enough for the cache.

    A quad holds two powers of both channels: w t and w Y, and those times t. The `masses` stand
    apart, so that a local linear fit's other eight sums fill one line of the cache. Without weights
    they are whole numbers, which leaves the floating-point units to the rest.
    """
    J, Q = len(moment_count), len(term_count)
    M, pairs, count = J + Q - 1, (J + Q - (J > 1)) // 2, len(masses)
    plan, x, y, (segments, table, found, _) = borrowed((plan, x, y, work))
    centres, inverse_radii, recent = plan.centres, plan.inverse_radii, row_of(segments)
    totals, total_masses = np.zeros((count, 2 * pairs, 2)), np.zeros(count)
    # Each block is summed apart, since tied x would round the same way over and over.
    for start in range(0, len(x), len(found)):
        xs, ys = x[start : start + len(found)], y[start:]
        locate(plan.locator, xs, found)
        for i in range(len(xs)):
            segment, w = found[i], 1 if weights is None else weights[np.uint64(start + i)]
            t = (xs[i] - centres[segment]) * inverse_radii[segment]
            channels = quad(t, ys[i], t, ys[i]) * quad(1.0, 1.0, t, t) * float(w)
            add_point(recent + np.int64(segment) * pairs, pairs, t * t, channels)
            masses[segment] += w
        for k in range(count * pairs):
            row_of(totals)[k], recent[k] = row_of(totals)[k] + recent[k], 0.0
        for c in range(count):
            total_masses[c], masses[c] = total_masses[c] + masses[c], 0
    for c in range(count):
        for k in range(M):
            of_one = totals[c, k - 1, 0] if k else total_masses[c]
            recent[c * M + k] = quad(of_one, totals[c, k, 1] if k < 2 * pairs else 0.0, 0.0, 0.0)
    _fill_table(plan.merging, recent, row_of(table), M)
    for w in range(len(moments)):
        window_moments(plan.assembly, row_of(table), w, J, Q, row_of(moments) + w * (J + 1))


@inlined
def _fill_table(merging: Merging, segments: Row, table: Row, M: int) -> None:
    """Turn the segments' sums into those of nodes and partial leaves, and empty the segments."""
    unroll_in_caller()
    (leaves, slots, merges, maps), running = merging, scratch_row()
    for m in range(len(merges)):
        clear(table + merges[m, PARENT] * M, M)
    for leaf in range(len(leaves)):
        first, last = np.int64(leaves[leaf, FIRST]), np.int64(leaves[leaf, STOP])
        clear(running, M)
        for c in range(last - 1, first - 1, -1):
            _run(running, segments + c * M, table + slots[np.uint64(c), FROM_IT] * M, M)
        clear(running, M)
        for c in range(first, last):
            _run(running, segments + c * M, table + slots[np.uint64(c), UP_TO_IT] * M, M)
            clear(segments + c * M, M)
        copy_row(table + leaves[leaf, NODE] * M, running, M)
    for m in range(len(merges)):
        copy_row(running, table + merges[m, CHILD] * M, M)
        add_shifted(table + merges[m, PARENT] * M, running, M, maps[m, SHIFT], maps[m, SCALE])


@inlined
def window_moments(assembly: Assembly, table: Row, w: int, J: int, Q: int, moments: Row) -> None:
    """Assemble window w from its terms."""
    unroll_in_caller()
    starts, rows, maps, series, extents = assembly
    clear(moments, J)
    moments[J] = quad(0.0, 0.0, 0.0, extents[w])
    for term in range(np.uint64(starts[w]), np.uint64(starts[w + 1])):
        powers = table + rows[term] * (J + Q - 1)
        add_term(moments, J, powers, series[term], Q, maps[term, SHIFT], maps[term, SCALE])


@inlined
def _run(running: Row, segment: Row, record: Row, M: int) -> None:
    unroll_in_caller()
    for k in range(M):
        running[k] += segment[k]
        record[k] = running[k]
