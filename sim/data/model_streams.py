"""Draw the samples of a known model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from analysis.theory.dependence import Dependence
from estimators.fast.quads import aligned
from estimators.sample import CLUSTER
from estimators.types import Floats
from sim.data.bits import Stream
from sim.data.draws import DiscreteDraws, Draws, fill_uniform
from sim.data.noises import Noise
from sim.data.streams import Batch, Purpose, Streams, chunk_length
from sim.formulas.parser import Formula
from sim.formulas.piecewise import Piecewise

SAMPLINGS = ("random", "fixed", "once")


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that is needed to draw the samples of a known model."""

    design: Draws
    sampling: str
    regression: Formula | Piecewise | None
    """With None, only X and the errors are drawn, and a batch's signal is the errors again."""
    sd: Formula | Piecewise | None
    """The noise's standard deviation, or None for an outcome, which has its own."""
    noise: Noise
    dependence: Dependence

    @cached_property
    def functions(self) -> list[Formula | Piecewise]:
        """The functions to evaluate at each X: m, and sd if it varies."""
        varying_sd = self.sd if self.sd and self.sd.constant is None else None
        return [function for function in (self.regression, varying_sd) if function]

    @cached_property
    def at_values(self) -> list[Floats]:
        """The values of a discrete design, and then each of the `functions` at those values."""
        assert isinstance(self.design, DiscreteDraws)
        values = self.design.distribution.values
        return [values, *(function(values) for function in self.functions)]

    def fill_noise(self, stream: Callable[[Purpose], Stream], drawn: Floats) -> None:
        """Draw the noise into `drawn`, which holds X, m(X), sd(X) if that varies, and the noise."""
        signal, sd, noise = drawn[1], drawn[-2], drawn[-1]
        constant = self.sd.constant if self.sd else 1.0
        self.noise.fill(stream, signal, sd if constant is None else constant, noise)


class ModelStreams(Streams):
    """The samples of a known model. Each chunk has its own streams for X and for the noise.

    A sample comes sorted by x if its errors are an autoregression, and else cluster after cluster.
    """

    def __init__(self, recipe: Recipe, names_clusters: bool, seed: int, n: int) -> None:
        super().__init__(seed, n)
        self.recipe, self.names_clusters = recipe, names_clusters

    def batches(self, chunk: int, count: int, rows: int) -> Iterator[Batch]:
        recipe, varying = self.recipe, 1 + len(self.recipe.functions)
        stream = self._streams_of(chunk)
        buffers = aligned((varying + 1) * rows * self.n).reshape(-1, rows, self.n)
        if recipe.sampling != "random":
            buffers[:varying] = self._kept_design[:, None]
        columns = (
            {CLUSTER: np.arange(self.n) // recipe.dependence.size} if self.names_clusters else {}
        )
        for start in range(0, count, rows):
            own = buffers[:, : count - start]
            if recipe.sampling == "random":
                self._draw_design(stream(Purpose.DESIGN), own[:varying])
            elif recipe.dependence.size > recipe.dependence.rows_per_x:
                self._shuffle_design(stream(Purpose.DESIGN), own[:varying])
            recipe.fill_noise(stream, own)
            first = chunk * chunk_length(self.n) + start
            yield Batch(first, own[0], own[1], own[-1], [columns] * len(own[0]) if columns else ())

    def _draw_design(self, stream: Stream, out: Floats) -> None:
        """Fill in X, and then each of the recipe's functions at it."""
        recipe, repeats = self.recipe, self.recipe.dependence.rows_per_x
        drawn = out if repeats == 1 else np.empty((*out.shape[:2], self.n // repeats))
        if isinstance(recipe.design, DiscreteDraws):
            positions = recipe.design.positions(stream, drawn[0].shape)
            if recipe.dependence.ar1:
                positions.sort()
            for values, target in zip(recipe.at_values, drawn):
                np.take(values, positions, out=target, mode="clip")
        else:
            recipe.design.fill(stream, drawn[0])
            if recipe.dependence.ar1:
                drawn[0].sort()
            for function, target in zip(recipe.functions, drawn[1:]):
                function.write(drawn[0].ravel(), target.ravel())
        if repeats > 1:
            out[...] = np.repeat(drawn, repeats, axis=2)

    def _shuffle_design(self, stream: Stream, out: Floats) -> None:
        """Put the kept rows in a new order, so that they join clusters at random."""
        u = np.empty(self.n)
        for r in range(out.shape[1]):
            fill_uniform(stream, u)
            out[:, r] = self._kept_design[:, np.argsort(u)]

    @cached_property
    def _kept_design(self) -> Floats:
        """The X that all replications share, and the recipe's functions at it, one in each row."""
        recipe, repeats = self.recipe, self.recipe.dependence.rows_per_x
        x = np.empty((1, self.n // repeats))
        if recipe.sampling == "fixed":
            x[0] = recipe.design.distribution.exact_quantile(np.arange(x.size) + 0.5, x.size)
        else:
            recipe.design.fill(self._stream(Purpose.KEPT_DESIGN, 0), x)
        rows = np.repeat(np.sort(x[0]) if recipe.dependence.ar1 else x[0], repeats)
        return np.array([rows, *(function(rows) for function in recipe.functions)])
