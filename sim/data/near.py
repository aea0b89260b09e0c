"""Work out Y only in the rows that some window reaches, since fits at a fixed h read no others.

Every X and every error is drawn as ever, so these are the very rows of the whole sample.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from estimators.fast import rows_within
from sim.data.draws import ContinuousDraws
from sim.data.model_streams import ModelStreams
from sim.data.noises import Errors
from sim.data.streams import Batch, Streams

_MOST_SHARE = 1 / 3
"""Rows are picked out only if the bounds hold less than this share of the design."""


def near(streams: Streams, lower: float, upper: float) -> Streams:
    """Return the same samples, without the rows outside [lower, upper) if that saves time.

    It does when X is continuous and drawn anew, as m is otherwise worked out only once. An outcome
    cannot be drawn without m.
    """
    if not isinstance(streams, ModelStreams):
        return streams
    recipe, design = streams.recipe, streams.recipe.design
    if isinstance(design, ContinuousDraws) and recipe.sampling == "random":
        share = design.distribution.share(np.array([lower]), np.array([upper])).item()
        if share < _MOST_SHARE and isinstance(recipe.noise, Errors):
            return NearStreams(streams, lower, upper)
    return streams


class NearStreams(Streams):
    """The rows of each of the `whole` samples that lie in [lower, upper). See `rows_within`."""

    kept_share = _MOST_SHARE

    def __init__(self, whole: ModelStreams, lower: float, upper: float) -> None:
        super().__init__(whole.seed, whole.n)
        self.functions, self.bounds = whole.recipe.functions, (lower, upper)
        constant_sd = whole.recipe.sd if len(self.functions) == 1 else None
        bare = replace(whole.recipe, regression=None, sd=constant_sd)
        self.without_functions = ModelStreams(bare, False, whole.seed, whole.n)

    def batches(self, chunk: int, count: int, rows: int) -> Iterator[Batch]:
        for batch in self.without_functions.batches(chunk, count, rows):
            x, noise = rows_within(*self.bounds, batch.x, batch.noise)
            signal, *sd = values = np.empty((len(self.functions), *x.shape))
            for function, target in zip(self.functions, values):
                function.write(x.ravel(), target.ravel())
            yield Batch(batch.first, x, signal, noise * sd[0] if sd else noise)
