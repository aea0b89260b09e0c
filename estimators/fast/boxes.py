"""Windows in several regressors, which are boxes, and sums over the rows in each.

The windows are put in an order in which neighbours have nearly the same box. Each run of `_BLOCK`
windows copies out the rows that lie in any of them. Each `LANES` of those mark their own rows
among the copies, and go through them together.

A window adds up its rows in their given order, and other rows add exactly 0. So its sums do not
depend on which windows stand beside it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from estimators.compiled import compiled, helper
from estimators.fast.lanes import LANES, WORD, Summands, loop_of, run, within
from estimators.fast.quads import aligned, borrowed, four_at, trailing_zeros
from estimators.kernels import BOTH, Kernel, bounds
from estimators.monomials import count
from estimators.types import Floats, Integers

AT, INVERSE_H, LOWER, UPPER = range(4)
"""A window's constants. Each has an entry for every axis."""

_BLOCK = 256
_VALUES_AT_ONCE = 2**18


class Boxes(NamedTuple):
    """Some windows for fits up to a degree, in a number that is a multiple of `LANES`.

    Attributes
    ----------
    points : ndarray, shape (windows,)
        Where each stands among those that were asked for. The last may be repeated.
    slots : slice
        Where they stand in `Windows.order`.
    constants : ndarray, shape (4, d, samples or 1, windows)
    """

    kernel: Kernel
    degree: int
    points: Integers
    slots: slice
    constants: Floats

    def sums(
        self, summands: Summands, total: int, x: Floats, columns: Sequence[Floats], more: Floats
    ) -> Floats:
        """Return a formula's `total` sums, with the shape (total, samples, windows).

        Its row holds the regressors x, of shape (samples or 1, n, d), and then the `columns`. Its
        window holds the `constants`, and then `more`, of shape (any, samples or 1, windows).
        """
        (_, n, d), constants = x.shape, self.constants.reshape(-1, *self.constants.shape[2:])
        if len(more):
            shape = len(constants), max(constants.shape[1], more.shape[1]), len(self.points)
            more = np.broadcast_to(more, (len(more), *shape[1:]))
            constants = np.concatenate([np.broadcast_to(constants, shape), more])
        loop = loop_of(summands, d + len(columns), len(constants))
        sums = _empty(total, max(len(x), constants.shape[1]), len(self.points))
        words = np.empty(n // WORD + 1, np.uint64)
        table = _empty(d + len(columns), len(x) + 1, len(words) * WORD + LANES)
        for row, values in zip(table, (*np.moveaxis(x, 2, 0), *columns)):
            row[:-1, :n] = values
        _add_up(loop.address, table, n, d, constants, words, sums)
        return sums


def _empty(*shape: int) -> Floats:
    return aligned(shape[0] * shape[1] * shape[2]).reshape(shape)


class Windows:
    """The windows at points `at`, of shape (points, d), with h of shape (samples or 1, points, d).

    One h may serve all points. A window whose h is NaN holds no row. `order` is that of `nearby`.
    """

    def __init__(
        self, kernel: Kernel, degree: int, at: Floats, h: Floats, order: Integers | None = None
    ) -> None:
        h = np.where(h > 0, h, np.nan)
        order = nearby(at, h[0]) if order is None else order
        self.order = np.append(order, order[-1:].repeat(-len(order) % LANES))
        self._per_window = count(at.shape[1], 2 * degree) + count(at.shape[1], degree) ** 2
        step, self._parts = max(_VALUES_AT_ONCE // self._per_window // _BLOCK, 1) * _BLOCK, []
        for slots in (slice(start, start + step) for start in range(0, len(self.order), step)):
            points = self.order[slots]
            own = np.moveaxis(h[:, points] if h.shape[1] > 1 else h, 2, 0)
            constants = np.empty((4, at.shape[1], len(h), len(points)))
            constants[AT], constants[INVERSE_H] = at[points].T[:, None], 1 / own
            if kernel.gaussian:
                reach = (kernel.reach(degree) + 2) * own
                constants[LOWER:] = constants[AT] - reach, constants[AT] + reach
            else:
                constants[LOWER], constants[UPPER] = bounds(kernel.shape, constants[AT], own, BOTH)
            self._parts.append(Boxes(kernel, degree, points, slots, constants))

    def pieces(self, samples: int) -> Iterator[tuple[slice, Boxes]]:
        """Yield some samples and some windows at a time, so that their sums stay small."""
        for boxes in self._parts:
            step = max(_VALUES_AT_ONCE // self._per_window // len(boxes.points), 1)
            for rows in (slice(start, start + step) for start in range(0, samples, step)):
                own = boxes.constants[:, :, rows if boxes.constants.shape[2] > 1 else slice(None)]
                yield rows, boxes._replace(constants=np.ascontiguousarray(own))


def nearby(at: Floats, h: Floats) -> Integers:
    """Order windows as the leaves of a k-d tree, so that each aligned run has similar boxes.

    Each run is halved along the coordinate in which it spreads most. Those are the points' own,
    and the sum of the widths, all in units of h.
    """
    order = np.arange(len(at))
    if len(at) <= LANES:
        return order
    h = np.where(h > 0, h, 1.0)
    unit = h.mean(axis=0)
    places = np.vstack([(at / unit).T, np.broadcast_to((h / unit).sum(axis=1), len(at))])
    ranks, run_length = np.empty(places.shape, np.int64), 1 << (len(at) - 1).bit_length()
    np.put_along_axis(ranks, places.argsort(axis=1, kind="stable"), order[None], axis=1)
    while run_length > LANES:
        starts, own = np.arange(0, len(at), run_length), places.take(order, axis=1)
        spread = np.maximum.reduceat(own, starts, axis=1) - np.minimum.reduceat(own, starts, axis=1)
        part = np.arange(len(at)) // run_length
        order = order[np.argsort(part * len(at) + ranks[spread.argmax(axis=0)[part], order])]
        run_length //= 2
    return order


@compiled
def _add_up(
    loop: int, table: Floats, n: int, d: int, constants: Floats, words: Floats, sums: Floats
) -> None:
    """Write the sums. `table[j, r]` holds column j of sample r, and the last r is for the copies.

    The loop is given addresses, so all that it reads must be the caller's, which outlives it.
    """
    table, constants, words = borrowed((table, constants, words))
    (_, places, length), (_, samples, windows) = table.shape, sums.shape
    for r in range(samples):
        sample, own = min(r, places - 2), min(r, constants.shape[1] - 1)
        for first in range(0, windows, _BLOCK):
            stop, place, rows = min(first + _BLOCK, windows), sample, n
            if stop - first > LANES:
                _mark(table, sample, n, d, constants, own, first, stop, words)
                place, rows = places - 1, _copy_marked(table, sample, n, words)
            for w in range(first, stop, LANES):
                _mark(table, place, rows, d, constants, own, w, w + LANES, words)
                arguments = (
                    np.intp(table.ctypes.data) + 8 * place * length,
                    places * length,
                    np.intp(constants.ctypes.data) + 8 * (own * windows + w),
                    constants.shape[1] * windows,
                    np.intp(sums.ctypes.data) + 8 * (r * windows + w),
                    samples * windows,
                    np.intp(words.ctypes.data),
                    rows // WORD + 1,
                )
                run(loop, arguments)


@helper
def _mark(
    table: Floats,
    place: int,
    rows: int,
    d: int,
    constants: Floats,
    r: int,
    first: int,
    stop: int,
    words: Floats,
) -> None:
    """Set the bit of each row that lies in the least box around the windows from first to stop."""
    for word in range(rows // WORD):
        words[word] = ~np.uint64(0)
    words[rows // WORD] = (np.uint64(1) << np.uint64(rows % WORD)) - np.uint64(1)
    for j in range(d):
        lower, upper = np.inf, -np.inf
        for w in range(first, stop):  # NaN takes no part.
            low, high = constants[LOWER * d + j, r, w], constants[UPPER * d + j, r, w]
            lower, upper = low if low < lower else lower, high if high > upper else upper
        start = (j * table.shape[1] + place) * table.shape[2]
        for word in range(rows // WORD + 1):
            words[word] &= within(four_at(table, start + word * WORD), lower, upper)


@helper
def _copy_marked(table: Floats, sample: int, n: int, words: Floats) -> int:
    """Copy a sample's marked rows to the table's last place, and return how many they are."""
    copied, last = 0, table.shape[1] - 1
    for j in range(len(table)):
        values, copies, copied = table[j, sample], table[j, last], 0
        for word in range(n // WORD + 1):
            bits = words[word]
            while bits:
                copies[np.uint64(copied)] = values[np.uint64(word * WORD) + trailing_zeros(bits)]
                bits, copied = bits & (bits - np.uint64(1)), copied + 1
    return copied
