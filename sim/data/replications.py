"""A batch of drawn samples, in the forms in which estimators and selectors take them."""

from functools import cached_property
from typing import Any

import numpy as np

from estimators.inputs import cluster_numbers
from estimators.sample import CLUSTER, Samples, Y
from estimators.types import Floats, Integers
from sim.data.streams import Batch, Purpose, Streams
from sim.user.functions import Offers


class Replications:
    """Some samples of a batch, by their `rows` in it. Nothing is sorted until it is asked for.

    `offset` is a constant that the sorted samples take from Y.
    """

    def __init__(self, batch: Batch, streams: Streams, offset: float) -> None:
        self.batch, self.streams, self.offset = batch, streams, offset
        self.rows: Integers = np.arange(len(batch.x))
        self.latest_tuning: dict[int, tuple[Any, Any]] = {}
        """The last selector's settings and work on each row, for the next selector to share."""
        self._whole: Replications | None = None
        """The whole batch, which sorts the samples once for all its parts."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def n(self) -> int:
        return self.batch.x.shape[1]

    def number(self, r: int) -> int:
        """Return which replication of the study sample r is."""
        return self.batch.first + int(self.rows[r])

    def some(self, rows: Integers) -> "Replications":
        """Return the samples at these positions, which may repeat."""
        part = Replications(self.batch, self.streams, self.offset)
        part.rows, part._whole = self.rows[rows], self._whole or self
        return part

    def as_drawn(self) -> tuple[Floats, Floats]:
        """Return new arrays of x and y, with a sample in each row, in the order drawn."""
        batch, rows = self.batch, self.rows
        return batch.x[rows], batch.signal[rows] + batch.noise[rows]

    def sorted(self, with_clusters: bool = False) -> Samples:
        if self._whole:
            return self._whole.sorted(with_clusters).some(self.rows)
        return self._clustered if with_clusters else self._sorted

    def rng(self, r: int, purpose: Purpose) -> np.random.Generator:
        return self.streams.rng(self.number(r), purpose)

    def offers(self, r: int, purpose: Purpose) -> Offers:
        """Return what a user's function may ask for by name, on sample r."""
        columns = self.batch.columns[self.rows[r]] if self.batch.columns else {}
        return {"rng": lambda: self.rng(r, purpose), **{k: v.copy for k, v in columns.items()}}

    @cached_property
    def _order(self) -> Integers:
        x = self.batch.x
        return np.argsort(x, axis=1) + x.shape[1] * np.arange(len(x))[:, None]

    @cached_property
    def _sorted(self) -> Samples:
        _, x, signal, noise, _ = self.batch
        y = np.take((signal - self.offset if self.offset else signal) + noise, self._order)
        return Samples(np.take(x, self._order)[:, :, None], {Y: y}, self.offset, is_sorted=True)

    @cached_property
    def _clustered(self) -> Samples:
        numbers = [cluster_numbers(columns[CLUSTER]) for columns in self.batch.columns]
        columns = self._sorted.columns | {CLUSTER: np.take(numbers, self._order)}
        return Samples(self._sorted.x, columns, self.offset, is_sorted=True)
