"""A sample as the fits take it: with the common level of Y set aside."""

from typing import NamedTuple

import numpy as np

from estimators.compiled import Floats, Integers

NO_WEIGHTS, NO_CLUSTERS = np.empty(0), np.empty(0, np.int64)


class Data(NamedTuple):
    """The observations (x, level + y), with their own weights. Build one with `levelled`."""

    x: Floats
    y: Floats
    weights: Floats
    """Positive and at most 1, or empty if all are equal."""
    level: float
    clusters: Integers = NO_CLUSTERS
    """Each row's cluster, counted from 0, or empty if the rows are independent."""

    def rows(self, chosen: Integers | slice) -> "Data":
        weights, clusters = (a[chosen] if len(a) else a for a in (self.weights, self.clusters))
        return Data(self.x[chosen], self.y[chosen], weights, self.level, clusters)

    def sample(self, r: int) -> "Data":
        """One sample, of data that have a sample in each row."""
        clusters = self.clusters[r] if len(self.clusters) else NO_CLUSTERS
        return Data(self.x[r], self.y[r], self.weights, self.level, clusters)

    def samples(self, chosen: slice | None = None) -> "Data":
        """Some of those samples, or with None this one sample as the only row of such data."""
        clusters = self.clusters[chosen] if len(self.clusters) else NO_CLUSTERS
        return Data(self.x[chosen], self.y[chosen], self.weights, self.level, clusters)

    def lacking_at(self, cutoff: float) -> str:
        """If no h could give a fit on both sides of a cutoff, why not."""
        least, most = self.x.min(), self.x.max()
        if least < cutoff <= most:
            return ""
        return f"the cutoff has no rows on one side, as x runs from {least:g} to {most:g}"

    def sorted(self) -> "Data":
        return self if (self.x[:-1] <= self.x[1:]).all() else self.rows(self.x.argsort())


def levelled(x: Floats, y: Floats, weights: Floats = NO_WEIGHTS) -> Data:
    level = common_level(y)
    return Data(x, y - level if level else y, weights, level)


def common_level(y: Floats) -> float:
    """A constant to take from Y before summing, so that its variation is not rounded away.

    It is the Y nearest to zero, so no value grows by the subtraction. It is 0 where Y is not far
    from zero beside its spread, as there is nothing to gain.

    Examples
    --------
    >>> common_level(np.array([1e6 + 2, 1e6 + 1])), common_level(np.array([2.0, 1.0]))
    (1000001.0, 0.0)
    """
    some = y[:: len(y) // 64 + 1]
    least, most = some.min(), some.max()
    if not min(abs(least), abs(most)) > 100 * (most - least):
        return 0.0
    return float(np.clip(0.0, y.min(), y.max()))
