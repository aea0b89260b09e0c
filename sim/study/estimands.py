"""What an estimator aims at."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from estimators.compiled import Floats
from estimators.inputs import MAX_DEGREE, one_of
from estimators.kernels import SIDES
from sim.data.source import Source
from sim.formulas.parser import count
from sim.user.functions import UserFunction


class Estimand(Protocol):
    """A quantity at each x, and the fit that estimates it."""

    derivative: int
    """Which derivative of the local polynomial is the estimate."""
    side: int
    """Which data the fit uses: those on the left (-1), on the right (1), or all (0)."""
    function: UserFunction | None = None

    @property
    def kind(self) -> Any:
        """Cells pair if their truths are equal, and their kinds are too, or one is None."""
        return self.derivative

    def truth(self, source: Source, x: Floats) -> Floats:
        """NaN where it does not exist."""


@dataclass(frozen=True)
class OfRegression(Estimand):
    """m or one of its derivatives, or the limit of that from one side."""

    derivative: int = 0
    side: int = 0

    def truth(self, source: Source, x: Floats) -> Floats:
        if source.regression is None:
            raise ValueError("regression or truth: one must say what is estimated")
        return source.domain.derivative(source.regression, x, self.derivative, self.side)


def _derivative(key: str, value: Any, earlier: Estimand, source: Source) -> Estimand:
    return OfRegression(count(key, value, 0, MAX_DEGREE), earlier.side)


def _side(key: str, value: Any, earlier: Estimand, source: Source) -> Estimand:
    return OfRegression(earlier.derivative, SIDES[one_of(key, value, SIDES)])


ESTIMANDS: dict[str, Callable[[str, Any, Estimand, Source], Estimand]] = {
    "derivative": _derivative,
    "side": _side,
}
"""The keys of an estimator that say what it aims at. Each amends what those before it gave."""


def read_estimand(key: str, settings: dict[str, Any], source: Source) -> Estimand:
    estimand: Estimand = OfRegression()
    for name, read in ESTIMANDS.items():
        if settings.get(name) is not None:
            estimand = read(f"{key}.{name}", settings[name], estimand, source)
    return estimand
