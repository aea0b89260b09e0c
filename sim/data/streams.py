"""Random streams, and the samples drawn from them.

A stream is keyed on (seed, n, chunk) and nothing else, and a chunk's replications are drawn one
after another. So a sample never depends on what is estimated from it, on how many follow it, or on
where it is drawn.
"""

from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from estimators.compiled import Floats
from estimators.core.quads import aligned
from sim.data.bits import new_stream
from sim.data.formula_source import Source
from sim.data.sampler import draw


class Purpose(IntEnum):
    DESIGN = 0
    NOISE = 1
    KEPT_DESIGN = 2
    ESTIMATOR = 3


class Sample(NamedTuple):
    x: Floats
    y: Floats


class Batch(NamedTuple):
    """Consecutive replications, one in each row. Y is signal + noise."""

    first: int
    x: Floats
    signal: Floats
    noise: Floats


def chunk_length(n: int) -> int:
    """Replications in a chunk: about a million draws' worth, and at most 256."""
    return min(max(2**20 // n, 1), 256)


class Streams:
    """The samples of size n."""

    def __init__(self, source: Source, seed: int, n: int) -> None:
        self.source, self.seed, self.n = source, seed, n

    def generator(self, replication: int) -> np.random.Generator:
        """For the estimators' own randomness, such as the folds of k-fold cross-validation."""
        return np.random.default_rng(self._seed(Purpose.ESTIMATOR, replication))

    def batches(self, chunk: int, count: int, rows: int) -> Iterator[Batch]:
        """The chunk's first `count` replications, `rows` at a time. Batches share memory."""
        source, model = self.source, self.source.model
        design, errors = (new_stream(self._seed(p, chunk)) for p in (Purpose.DESIGN, Purpose.NOISE))
        varying = source.sd.constant is None
        scale = (1.0 if source.sd.constant is None else source.sd.constant) / source.noise_sd
        buffers = aligned(4 * rows * self.n).reshape(4, rows, self.n)
        if not model.redrawn:
            buffers[0], buffers[1], buffers[2] = self._kept_design
        for start in range(0, count, rows):
            x, signal, sd, noise = buffers[:, : count - start]
            draw(source.noise, errors, noise, -source.noise_mean * scale, scale)
            if model.redrawn:
                draw(source.design, design, x, 0.0, 1.0)
                source.regression.write(x.ravel(), signal.ravel())
                if varying:
                    source.sd.write(x.ravel(), sd.ravel())
            if varying:
                noise *= sd
            yield Batch(chunk * chunk_length(self.n) + start, x, signal, noise)

    def replication(self, index: int) -> Batch:
        """One replication, counted from 0."""
        chunk, row = divmod(index, chunk_length(self.n))
        _, *arrays = next(self.batches(chunk, row + 1, row + 1))
        return Batch(index, *(array[row:] for array in arrays))

    def sample(self, index: int) -> Sample:
        batch = self.replication(index)
        return Sample(batch.x[0].copy(), batch.signal[0] + batch.noise[0])

    def _seed(self, purpose: Purpose, index: int) -> np.random.SeedSequence:
        # The key has a fixed length: SeedSequence ignores trailing zeros.
        key = (purpose, self.n, index % 2**32, index // 2**32)
        return np.random.SeedSequence(self.seed, spawn_key=key)

    @cached_property
    def _kept_design(self) -> tuple[Floats, Floats, Floats]:
        source = self.source
        if source.sampling == "fixed":
            x = source.model.design.exact_quantile(np.arange(self.n) + 0.5, self.n)[None]
        else:
            x = np.empty((1, self.n))
            draw(source.design, new_stream(self._seed(Purpose.KEPT_DESIGN, 0)), x, 0.0, 1.0)
        return x, source.regression(x), source.sd(x)
