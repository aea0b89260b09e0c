"""Draw the samples of a model with variables."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from estimators.types import Floats
from sim.data.bits import Stream
from sim.data.model_streams import ModelStreams, Recipe
from sim.data.noises import Outcome
from sim.data.streams import Batch, Purpose, Streams, chunk_length
from sim.data.variables.equations import Equations
from sim.data.variables.settings import Variables


class VariableStreams(Streams):
    """The samples of a model without variables, with the variables added from their own stream.

    The signal is the mean of Y given X if the model `is_linear`, and else the regression itself.
    """

    def __init__(self, plain: ModelStreams, equations: Equations, is_linear: bool) -> None:
        super().__init__(plain.seed, plain.n)
        self.plain, self.equations, self.is_linear = plain, equations, is_linear

    def batches(self, chunk: int, count: int, rows: int) -> Iterator[Batch]:
        equations, recipe = self.equations, self.plain.recipe
        of_shocks, of_noise = (
            self._stream(purpose, chunk) for purpose in (Purpose.VARIABLES, Purpose.NOISE)
        )
        buffer = np.empty((rows, equations.variables.width, self.n))
        for first, x, signal, noise, further in self.plain.batches(chunk, count, rows):
            values, e = buffer[: len(x)], None
            if equations.shocks.need_noise:
                e = _noise_again(recipe, of_noise, signal)[:, None]
            known = equations.draw(x[:, None], of_shocks, e, values)
            if equations.enter_y:
                signal = equations.regression(known)
                if isinstance(recipe.noise, Outcome):
                    noise = _noise_again(recipe, of_noise, signal)
                elif self.is_linear:
                    m = equations.regression(equations.means(known))
                    signal, noise = m, noise + (signal - m)
            columns = [
                _Columns(equations.variables, own, further[r] if further else {})
                for r, own in enumerate(values)
            ]
            yield Batch(first, x, signal, noise, columns)

    def replication(self, index: int) -> Batch:
        """Draw the replications before it one by one, since together they could fill the memory."""
        chunk, row = divmod(index, chunk_length(self.n))
        return deque(self.batches(chunk, row + 1, 1), maxlen=1)[0]


def _noise_again(recipe: Recipe, stream: Stream, m: Floats) -> Floats:
    """Draw from a copy of the noise's stream: the errors with an sd of 1, or an outcome about m."""
    out = np.empty(m.shape)
    recipe.noise.fill(lambda _: stream, m, 1.0, out)
    return out


@dataclass(frozen=True, eq=False)
class _Columns(Mapping[str, Floats]):
    """One sample's variables by name, and any `others` of its columns."""

    variables: Variables
    array: Floats
    others: Mapping[str, Floats]

    def __getitem__(self, name: str) -> Floats:
        if name in self.others:
            return self.others[name]
        own = self.array[self.variables.places[name][1]]
        return own.T if self.variables.shapes[name] else own[0]

    def __iter__(self) -> Iterator[str]:
        return iter([*self.variables.shapes, *self.others])

    def __len__(self) -> int:
        return len(self.variables.shapes) + len(self.others)
