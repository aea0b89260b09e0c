"""A batch of samples sorted by x, as selectors and intervals need them."""

from functools import cached_property

import numpy as np

from estimators.compiled import Integers
from estimators.inputs import cluster_numbers
from estimators.sample import NO_WEIGHTS, Data
from sim.data.source import CLUSTER
from sim.data.streams import Batch


class SortedBatch:
    """Nothing is sorted until it is asked for. `level` is a constant to take from Y."""

    def __init__(self, batch: Batch, level: float) -> None:
        self.batch, self.level = batch, level

    def data(self, residuals: str = "") -> Data:
        """With a replication in each row, and with its clusters if the residuals need them."""
        return self._clustered if residuals == CLUSTER else self._plain

    @cached_property
    def _order(self) -> Integers:
        x = self.batch.x
        return np.argsort(x, axis=1) + x.shape[1] * np.arange(len(x))[:, None]

    @cached_property
    def _plain(self) -> Data:
        _, x, signal, noise, _ = self.batch
        y = (signal - self.level if self.level else signal) + noise
        return Data(np.take(x, self._order), np.take(y, self._order), NO_WEIGHTS, self.level)

    @cached_property
    def _clustered(self) -> Data:
        numbers = [cluster_numbers(columns[CLUSTER]) for columns in self.batch.columns]
        return self._plain._replace(clusters=np.take(numbers, self._order))
