"""A calibrated model of Y with a treatment, covariates or clusters, and its samples.

Call the treatment and the covariates C, and let Y' = Y - slopes'C. Each of Y' and the C is its mean
plus sd(X) times an error. The errors of a sample's row all come from one row of the data, on the
same piece between the breaks, and so keep their dependence.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from analysis.theory.distribution import Function
from analysis.theory.joint import Column, Joint, Loading
from estimators.sample import CLUSTER, Y
from estimators.types import Floats, Integers
from sim.data.draws import fill_uniform
from sim.data.streams import Batch, Purpose, Streams, chunk_length
from sim.formulas.piecewise import Piecewise


@dataclass(frozen=True, eq=False)
class ColumnModel:
    """What a calibration holds besides the mean of Y. Rows are in the order of the observed x."""

    means: tuple[Piecewise, ...]
    """The means of the k columns C, any treatment first."""
    sds: tuple[Piecewise, ...]
    """The standard deviations of Y' and of the C."""
    slopes: Floats
    errors: Floats
    """The standardised residuals of Y' and the C, or with clusters the raw ones. (1 + k, rows)."""
    breaks: Floats
    cuts: Integers
    """The first row of each piece, and then the number of rows."""
    clusters: Integers
    """The cluster of each row, numbered from 0. It is empty if there are none."""

    def joint(self, regression: Function, names: list[str]) -> Joint:
        """Return the means and the covariance of Y and the named columns."""
        factors = enumerate(zip([1.0, *self.slopes], self.sds))
        columns = {Y: Column(regression, tuple(Loading(k, b, sd) for k, (b, sd) in factors))}
        for k, (name, mean) in enumerate(zip(names, self.means), 1):
            columns[name] = Column(mean, (Loading(k, 1.0, self.sds[k]),))
        pieces = np.split(self.errors, self.cuts[1:-1], axis=1)
        if len(self.clusters):  # Raw residuals have variances of their own.
            pieces = [e / np.where(e.any(axis=1), e.std(axis=1), 1)[:, None] for e in pieces]
        return Joint(columns, np.array([e @ e.T / e.shape[1] for e in pieces]), self.breaks)


class RowStreams(Streams):
    """Samples whose X and m(X) come from `plain`, and whose errors are rows of the data's."""

    def __init__(self, plain: Streams, model: ColumnModel, names: list[str]) -> None:
        super().__init__(plain.seed, plain.n)
        self.plain, self.model, self.names = plain, model, names

    def batches(self, chunk: int, count: int, rows: int) -> Iterator[Batch]:
        model, stream = self.model, self._stream(Purpose.ROWS, chunk)
        sizes = np.diff(model.cuts)
        for first, x, signal, noise, _ in self.plain.batches(chunk, count, rows):
            u = np.empty(x.shape)
            for of_one_sample in u:
                fill_uniform(stream, of_one_sample)
            piece = model.breaks.searchsorted(x, "right")
            values = model.errors.take(model.cuts[piece] + (u * sizes[piece]).astype(int), axis=1)
            for errors, sd in zip(values, model.sds):
                errors *= sd(x)
            noise[:] = _noise_of_y(values, model.slopes)
            for residuals, mean in zip(values[1:], model.means):
                residuals += mean(x)
            columns = [dict(zip(self.names, values[1:, r])) for r in range(len(x))]
            yield Batch(first, x, signal, noise, columns)


class ClusterStreams(Streams):
    """Samples of whole clusters, drawn with replacement until there are n rows.

    Each draw gets a new label. It keeps its x and its residuals, all times one random sign.
    """

    def __init__(
        self, x: Floats, m: Floats, model: ColumnModel, names: list[str], seed: int, n: int
    ) -> None:
        super().__init__(seed, n)
        self.x, self.m, self.model, self.names = x, m, model, names

    def batches(self, chunk: int, count: int, rows: int) -> Iterator[Batch]:
        model, stream = self.model, self._stream(Purpose.ROWS, chunk)
        members, sizes = np.argsort(model.clusters, kind="stable"), np.bincount(model.clusters)
        starts, u = np.cumsum(sizes) - sizes, np.empty(-(-self.n // sizes.min()))
        of_y = _noise_of_y(model.errors, model.slopes)
        for start in range(0, count, rows):
            x, signal, noise = np.empty((3, min(rows, count - start), self.n))
            columns = []
            for r in range(len(x)):
                fill_uniform(stream, u)
                drawn, is_negated = np.divmod((u * 2 * len(sizes)).astype(int), 2)
                ends = np.cumsum(sizes[drawn])
                label = np.repeat(np.arange(len(ends)), np.diff(ends.clip(max=self.n), prepend=0))
                row = members[(starts[drawn] + sizes[drawn] - ends)[label] + np.arange(self.n)]
                sign = 1 - 2 * is_negated[label]
                x[r], signal[r], noise[r] = self.x[row], self.m[row], sign * of_y[row]
                values = self._means[:, row] + sign * model.errors[1:, row]
                columns.append(dict(zip(self.names, values)) | {CLUSTER: label})
            yield Batch(chunk * chunk_length(self.n) + start, x, signal, noise, columns)

    @cached_property
    def _means(self) -> Floats:
        return np.reshape([mean(self.x) for mean in self.model.means], (-1, len(self.x)))


def _noise_of_y(residuals: Floats, slopes: Floats) -> Floats:
    """Add up the residuals of Y' and the C, one by one, so that no batch's size changes a digit."""
    return sum((slope * own for slope, own in zip(slopes, residuals[1:])), residuals[0])
