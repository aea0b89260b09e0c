"""Random streams, and the samples drawn from them.

A stream is keyed on the seed, n, and a chunk or a replication, and on nothing else. So a sample
never depends on what is estimated from it, on how many follow it, or on where it is drawn.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from estimators.sample import TREATED
from estimators.types import Floats
from sim.data.bits import Stream, new_stream


class Purpose(IntEnum):
    """What a random stream is for. The numbers enter the seeds, and so must never change."""

    DESIGN = 0
    NOISE = 1
    KEPT_DESIGN = 2
    ESTIMATOR = 3
    """The estimators' own randomness, and the folds of k-fold cross-validation."""
    GENERATOR = 4
    SELECTOR = 5
    CLUSTER = 6
    """The part of the errors that a cluster shares."""
    VARIABLES = 7
    """The shocks of a model's variables."""
    ROWS = 8
    """The rows or the clusters that are drawn from data with further columns."""
    TEST = 20
    INTERVAL = 21
    """The resamples of a bootstrap."""


class DrawnSample(NamedTuple):
    """The x and y of one replication, in the order drawn.

    Each has the shape (n,), but x has (n, d) in a study with `dimension`.
    """

    x: Floats
    y: Floats


class Batch(NamedTuple):
    """Consecutive replications, one in each row. Y is signal + noise."""

    first: int
    x: Floats
    """The shape is (replications, n), or with `dimension` (replications, n, d).

    Only the batches of `NearStreams` have another length than n, and are padded with NaN.
    """
    signal: Floats
    noise: Floats
    columns: Sequence[Mapping[str, Any]] = ()
    """Each replication's further columns by name, of shape (n,) or (n, k), if it has any."""

    @property
    def treated(self) -> Floats | None:
        """In a study with `dimension` and `treated`, 1 in the treated rows and 0 in the others."""
        if self.x.ndim == 2 or not self.columns or TREATED not in self.columns[0]:
            return None
        return np.array([columns[TREATED] for columns in self.columns])


def chunk_length(n: int) -> int:
    """Return how many replications make a chunk: about a million rows' worth, and at most 256."""
    return min(max(2**20 // n, 1), 256)


class Streams(ABC):
    """The samples of size n from one source."""

    kept_share = 1.0
    """The share of each sample's rows to allow for in a batch, which decides the batch's size."""

    def __init__(self, seed: int, n: int) -> None:
        self.seed, self.n = seed, n
        self._seed_words = tuple((seed >> 32 * k) % 2**32 for k in range(4))

    @abstractmethod
    def batches(self, chunk: int, count: int, rows: int) -> Iterator[Batch]:
        """Yield a chunk's first `count` replications, `rows` at a time.

        Batches may share memory, so each must be used before the next is drawn.
        """

    def replication(self, index: int) -> Batch:
        """Return the batch that holds just this replication, counted from 0."""
        chunk, row = divmod(index, chunk_length(self.n))
        _, x, signal, noise, columns = next(self.batches(chunk, row + 1, row + 1))
        return Batch(index, x[row:], signal[row:], noise[row:], columns[row:])

    def sample(self, index: int) -> DrawnSample:
        batch = self.replication(index)
        return DrawnSample(batch.x[0].copy(), batch.signal[0] + batch.noise[0])

    def frame(self, index: int) -> pd.DataFrame:
        """Return a replication with all its columns. An n by k matrix w gives w1 to wk."""
        batch, columns = self.replication(index), {}
        further = batch.columns[0] if batch.columns else {}
        y = batch.signal[0] + batch.noise[0]
        for name, values in {"x": batch.x[0], "y": y, **further}.items():
            if values.ndim == 1:
                columns[name] = values
            else:
                own = enumerate(values.reshape(self.n, -1).T, 1)
                columns |= {f"{name}{j}": v for j, v in own if f"{name}{j}" not in further}
        return pd.DataFrame(columns, copy=True)

    def rng(self, replication: int, purpose: Purpose) -> np.random.Generator:
        key = self._key(purpose, replication)
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def _streams_of(self, chunk: int) -> Callable[..., Stream]:
        """Return a function that gives the chunk's one stream for a purpose, and for an axis."""
        # `functools.cache` would start a second stream for an axis of 0 that is spelled out.
        started: dict[tuple[Purpose, int], Stream] = {}

        def stream(purpose: Purpose, axis: int = 0) -> Stream:
            if (purpose, axis) not in started:
                started[purpose, axis] = self._stream(purpose, chunk, axis)
            return started[purpose, axis]

        return stream

    def _stream(self, purpose: Purpose, chunk: int, axis: int = 0) -> Stream:
        """Start a chunk's stream. Each axis of X has its own.

        Given the seed and a spawn key, numpy would make these same words, but slowly.
        """
        words = np.array(self._seed_words + self._key(purpose, chunk, axis), np.uint32)
        return new_stream(np.random.SeedSequence(words))

    def _key(self, purpose: Purpose, index: int, axis: int = 0) -> tuple[int, ...]:
        # SeedSequence ignores trailing zeros, so only the key's last part may be left out.
        return int(purpose), self.n, index % 2**32, index // 2**32, *[axis] * (axis > 0)
