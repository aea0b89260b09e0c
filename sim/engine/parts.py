"""What the planned runner hands to a plan, and what the plan fills in."""

from typing import NamedTuple, Protocol

from analysis.results.refined import Controlled
from analysis.theory.population import Population
from estimators.estimands import Term
from estimators.types import Floats, Integers
from sim.data.streams import Batch
from sim.study.cells import Curve


class Part(NamedTuple):
    """One term of a curve, at each x."""

    curve: Curve
    term: Term
    sign: float
    h: Floats
    columns: Integers
    """The first term is worked out in its cells' columns, and any other in further ones."""
    truth: Floats
    """What the term's estimate is measured from, when Y is less the study's offset."""
    population: Population | None

    @property
    def degree(self) -> int:
        return self.curve.estimator.smoother.degree


class Planned(NamedTuple):
    """What a batch gave in every cell. It is NaN in those of the curves that others take."""

    errors: Floats
    noise_free: Floats
    """The mean of the error given X."""
    controls: Floats
    variances: Floats
    """The variance of the error given X, for those replications that `rows_with_variance` names."""
    variance_controls: Floats

    @property
    def mean(self) -> Controlled:
        return Controlled(self.noise_free, self.controls)

    @property
    def variance(self) -> Controlled:
        return Controlled(self.variances, self.variance_controls)


class Plan(Protocol):
    """Fits some parts on any batch, from one pass over each sample."""

    reach: tuple[float, float]
    """With one regressor, its windows hold only rows with lower <= x < upper."""

    def fill(self, batch: Batch, rows: Integers, of_y: Floats, out: Planned) -> None:
        """Write the parts' columns. The signal of the batch is less the study's offset.

        The samples at `rows` get variances too, and `of_y` holds the variance of each of their Y.
        """
