"""What a rule for h is, and what it is given to work with."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from analysis.theory.model import Domain, Model, Smoother
from estimators.bandwidths.tuning import Tuning
from estimators.compiled import Booleans, Floats
from estimators.sample import Data
from sim.data.sorting import SortedBatch
from sim.data.streams import Purpose
from sim.study.integration import Weight
from sim.user.functions import Offers, UserFunction

LIMITS = "the limits of 1e-12 to 1e12 times the spread of X"


def past_limits(h: Floats, domain: Domain) -> Booleans:
    return (h < 1e-12 * domain.spread) | (h > 1e12 * domain.spread)


class Plan(NamedTuple):
    """What is known before any sample is drawn."""

    estimator: str
    smoother: Smoother
    model: Model | None
    n: int
    x: Floats
    """NaN where x is a formula in h."""
    weight: Weight


class Options(NamedTuple):
    """The settings of an estimator that steer a choice of h. The last two steer intervals too."""

    trim: float
    candidates: tuple[float, ...] | None
    folds: int
    partition: str
    residuals: str
    smoothness: float | str | None


class Replication(NamedTuple):
    """One sample in the order drawn, which is a row of a batch."""

    x: Floats
    y: Floats
    ordered: SortedBatch
    row: int
    rng: Callable[[Purpose], np.random.Generator]
    latest_tuning: dict[Any, Tuning]
    """By its settings. Selectors that follow one another share it, and so the fits they score."""

    def sorted(self, residuals: str = "") -> Data:
        """With its clusters, if the residuals need them."""
        return self.ordered.data(residuals).sample(self.row)

    def offers(self, purpose: Purpose) -> Offers:
        """What a user's function may ask for by name."""
        columns = self.ordered.batch.columns
        copies = (
            {name: column.copy for name, column in columns[self.row].items()} if columns else {}
        )
        return {"rng": lambda: self.rng(purpose), **copies}


class Occasion(NamedTuple):
    """One estimator on one sample."""

    sample: Replication
    smoother: Smoother
    options: Options
    x: Floats
    integrated_error: Callable[[Floats], Floats]
    """The integrated squared error of its estimates at each h. No real method could know it."""


class Choice(NamedTuple):
    """A bandwidth from one sample."""

    h: Floats | None
    """One, or one for each x, which is NaN where there is none. None leaves h to the estimator."""
    on_edge: float = np.nan
    capped: float | Floats = np.nan
    complaint: str = ""
    """What a user's function did wrong, if some h are missing through its fault."""
    b: Floats | None = None
    """A pilot bandwidth, like h."""


class BandwidthRule(Protocol):
    """A way to get h. One that is not `chosen` defines `planned`, and one that is, `choose`."""

    text: str
    """Its name in the `h_rule` column."""
    description: str = ""
    """Completes "h was set by ..." in a paper's methods. A plain number needs none."""
    options: tuple[str, ...] = ()
    """The fields of `Options` that it heeds."""
    chosen: bool = False
    """Whether h comes from each sample."""
    needs_x: bool = True
    """Whether x must be known before h is, and so cannot be a formula in h."""
    needs_truth: bool = False
    per_point: bool = False
    """Whether it plans an h for each x."""
    suits_fit: bool = False
    """Whether h depends on the estimator's degree and kernel."""
    fills_windows: bool = False
    """Whether windows widen where x is sparse, so that none is left with only a few points."""
    function: UserFunction | None = None

    @property
    def identity(self) -> Any:
        """What a study's digest must know of it, beyond its settings."""
        return self.text

    def check(self, smoother: Smoother, is_users: bool) -> None:
        """Raise a ValueError if it cannot serve such an estimator."""
        return

    def planned(self, plan: Plan) -> Floats:
        """h at each x, or NaN if it is chosen. Raises a ValueError if it cannot serve the plan."""
        return np.full(len(plan.x), np.nan)

    def choose(self, occasion: Occasion) -> Choice:
        """Raises NoBandwidthError if the sample supports no h."""
        return Choice(None)

    def sharing(self, smoother: Smoother, options: Options) -> Any:
        """Estimators for which this is equal get the same choice. None shares none."""
        return None
