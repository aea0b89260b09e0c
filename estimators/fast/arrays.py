"""Samples and bandwidths as compiled code takes them: contiguous arrays, for one regressor."""

from typing import NamedTuple

import numpy as np

from estimators.estimands import Term
from estimators.sample import WEIGHTS, Sample, Samples
from estimators.types import Floats, Integers

NO_WEIGHTS = np.empty(0)


class Data(NamedTuple):
    """One sample's x, its response, and its rows' own weights, which are empty if all are equal."""

    x: Floats
    y: Floats
    weights: Floats

    @classmethod
    def of(cls, sample: Sample, term: Term) -> "Data":
        columns = sample.columns
        return cls(sample.x.reshape(-1), columns[term.response], columns.get(WEIGHTS, NO_WEIGHTS))

    def rows(self, chosen: Integers | slice) -> "Data":
        weights = self.weights[chosen] if len(self.weights) else self.weights
        return Data(self.x[chosen], self.y[chosen], weights)

    def sorted(self) -> "Data":
        return self if (self.x[:-1] <= self.x[1:]).all() else self.rows(self.x.argsort())


def stacked_arrays(samples: Samples, term: Term) -> tuple[Floats, Floats, Floats]:
    """Return the fields of `Data`, with a sample in each row."""
    x, y = samples.x.reshape(len(samples), -1), samples.columns[term.response]
    return x, y, samples.columns.get(WEIGHTS, NO_WEIGHTS.reshape(len(samples), 0))


def widths(h: Floats, points: int) -> Floats:
    """Return the bandwidths of `TermFits` as an array of shape (samples, points)."""
    each = np.empty((len(h), points))
    each[:] = h[:, :, 0]
    return each
