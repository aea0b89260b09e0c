"""Which h a search tries next, given the scores so far.

It first halves each gap in which the score could fall below the least one yet. Then it closes in on
the least by parabolas. Scores are in rising order of h, and one that does not exist is infinite.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.compiled import Floats, Index, compiled, helper

_FIRST_STEP, _FINEST_STEP = 1.75, 1.02
_CAUTION = 4.0
"""Between two h, a score may bend this many times as sharply as it does around them."""
_TOLERANCE, _MOST_PARABOLAS = 1e-4, 20


class Span(NamedTuple):
    """The h among which to search."""

    least: float
    most: float
    smooth: bool
    """Whether the kernel has no edge, so that scores have no kinks."""

    @property
    def origin(self) -> float:
        """Steps are ratios of h less this. Just above the least h, a point enters some window with
        next to no weight and the score changes fast, so there they must be finer."""
        return 0.0 if self.smooth else 0.9 * self.least

    @property
    def finest_step(self) -> float:
        """A smooth score needs fine steps only where it might hide a second minimum."""
        return 1.16 if self.smooth else _FINEST_STEP

    def grid(self) -> Floats:
        origin = self.origin
        first, last = self.least - origin, self.most - origin
        steps = max(math.ceil(math.log(last / first, _FIRST_STEP)), 6)
        inner = [origin + first * (last / first) ** (k / steps) for k in range(1, steps)]
        return np.array([self.least, *inner, self.most])


@compiled
def next_trials(
    h: Floats, scores: Floats, origin: float, finest: float, parabolas: Index
) -> tuple[Floats, Index]:
    """The h to try, or none, and the count of parabolas that the next call is to be given."""
    trials, best = np.empty(len(h)), 0
    for k in range(len(h)):
        best = k if scores[k] < scores[best] else best
    count = 0 if parabolas else _halve_gaps(h, scores, best, origin, finest, trials)
    if count:
        return trials[:count], 0
    trials[0] = _closer(h, scores, best)
    step = abs(trials[0] / h[best] - 1)
    count = 1 if parabolas < _MOST_PARABOLAS and step > 1e-3 * _TOLERANCE else 0
    return trials[:count], parabolas + 1 if step >= _TOLERANCE else _MOST_PARABOLAS


@helper
def _halve_gaps(
    h: Floats, scores: Floats, best: int, origin: float, finest: float, trials: Floats
) -> int:
    """Write the middle of each gap in which the score could fall below the least. Counts them."""
    t, count = np.empty(len(h)), 0
    for k in range(len(h)):
        t[k] = math.log(h[k] - origin)
    for k in range(len(h) - 1):
        # A gap may hide a rival if it lies apart from the least score, and beats the widest h.
        is_rival = not best - 1 <= k <= best and min(scores[k], scores[k + 1]) < scores[-1]
        step = _FINEST_STEP if is_rival else finest
        if t[k + 1] - t[k] > math.log(step) and _floor(t, scores, k) < scores[best]:
            trials[count], count = origin + math.exp((t[k] + t[k + 1]) / 2), count + 1
    return count


@helper
def _floor(t: Floats, scores: Floats, k: int) -> float:
    """How low the score may be between t[k] and t[k + 1]: the least of a parabola through both."""
    low, high = min(scores[k], scores[k + 1]), max(scores[k], scores[k + 1])
    curvature, seen = 0.0, False
    for j in range(max(k, 1), min(k + 2, len(t) - 1)):
        before = (scores[j] - scores[j - 1]) / (t[j] - t[j - 1])
        after = (scores[j + 1] - scores[j]) / (t[j + 1] - t[j])
        if np.isfinite(after - before):
            curvature, seen = max(curvature, abs(after - before) / (t[j + 1] - t[j - 1])), True
    if not seen:  # Nothing bounds the score here, unless it exists at neither end.
        return -np.inf if low < np.inf else np.inf
    bend = _CAUTION * curvature * (t[k + 1] - t[k]) ** 2
    return low - (bend - (high - low)) ** 2 / (4 * bend) if bend > high - low else low


@helper
def _closer(h: Floats, scores: Floats, k: int) -> float:
    """The vertex of the parabola through score k and its two neighbours.

    Where there is none, at the least h or beside an h that has no score, that gap is narrowed.
    """
    if k == 0 and h[1] > (1 + 10 * _TOLERANCE) * h[0]:
        return h[0] + (h[1] - h[0]) / 4
    if not 0 < k < len(h) - 1:
        return h[k]
    a, b, c = h[k - 1], h[k], h[k + 1]
    left, right = (b - a) * (scores[k + 1] - scores[k]), (c - b) * (scores[k - 1] - scores[k])
    if left + right == np.inf:
        return (b + (a if scores[k - 1] == np.inf else c)) / 2
    return b + ((c - b) * right - (b - a) * left) / (2 * (left + right))
