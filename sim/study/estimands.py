"""What an estimator aims at."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from analysis.errors import blaming
from analysis.results.targets import STATED
from estimators.compiled import Floats
from estimators.inputs import MAX_DEGREE, one_of
from estimators.kernels import JUMP, SIDES
from sim.data.source import Source
from sim.formulas.parser import Formula, count, parse
from sim.user.functions import UserFunction, as_target, load_function


class Estimand(Protocol):
    """A quantity at each x, and the fit that estimates it."""

    derivative: int
    """Which derivative of the local polynomial is the estimate."""
    side: int
    """Which data the fit uses: those on the left (-1), on the right (1), or all (0)."""
    jump: bool
    """Whether the estimate is the fit on the right, rows at x included, less that on the left."""
    function: UserFunction | None = None

    @property
    def key(self) -> str:
        """Its stored name, by which `same_target` decides what pairs and competes."""
        return f"{'jump' if self.jump else 'value'} {self.derivative}"

    def truth(self, source: Source, x: Floats) -> Floats:
        """NaN where it does not exist."""


@dataclass(frozen=True)
class OfRegression(Estimand):
    """m or one of its derivatives, the limit of that from one side, or its jump."""

    derivative: int = 0
    side: int = 0
    jump: bool = False

    def truth(self, source: Source, x: Floats) -> Floats:
        if source.regression is None:
            raise ValueError("needs a regression or a truth, to say what it estimates")
        sides = JUMP if self.jump else (self.side,)
        return source.domain.derivative(source.regression, x, self.derivative, sides)


@dataclass(frozen=True)
class Stated(Estimand):
    """A target that the study gives, by a formula or by a function. It is never differentiated."""

    derivative: int
    side: int
    jump: bool
    formula: Formula | None
    function: UserFunction | None = None

    @classmethod
    def read(cls, key: str, value: Any, earlier: Estimand, source: Source) -> "Stated":
        with blaming(key):
            if callable(value) or isinstance(value, dict):
                function = load_function(key, as_target(key, value), ("at",))
                return cls(earlier.derivative, earlier.side, earlier.jump, None, function)
            params = source.settings.get("regression", {}).get("params")
            return cls(earlier.derivative, earlier.side, earlier.jump, parse(value, "x", params))

    @property
    def key(self) -> str:
        return STATED

    def truth(self, source: Source, x: Floats) -> Floats:
        values = self.formula(x) if self.formula else self._call(x)
        if len(undefined := x[~np.isfinite(values)]):
            raise ValueError(f"the truth is not a finite number at x = {undefined[0]:g}")
        return values

    def _call(self, x: Floats) -> Floats:
        assert self.function
        try:
            return np.resize(self.function.numbers(self.function(x), "truth", len(x), True), len(x))
        except Exception as error:
            raise ValueError(f"truth: {self.function.failure(error)}") from error


def _derivative(key: str, value: Any, earlier: Estimand, source: Source) -> Estimand:
    return OfRegression(count(key, value, 0, MAX_DEGREE), earlier.side)


def _side(key: str, value: Any, earlier: Estimand, source: Source) -> Estimand:
    return OfRegression(earlier.derivative, SIDES[one_of(key, value, SIDES)])


def _estimand(key: str, value: Any, earlier: Estimand, source: Source) -> Estimand:
    is_jump = one_of(key, value, ("value", "jump")) == "jump"
    if is_jump and earlier.side:
        raise ValueError(f"{key}: a jump uses both sides, so it takes no `side`")
    return OfRegression(earlier.derivative, earlier.side, is_jump)


ESTIMANDS: dict[str, Callable[[str, Any, Estimand, Source], Estimand]] = {
    "derivative": _derivative,
    "side": _side,
    "estimand": _estimand,
    "truth": Stated.read,
}
"""The keys of an estimator that say what it aims at. Each amends what those before it gave."""


def read_estimand(key: str, settings: dict[str, Any], source: Source) -> Estimand:
    estimand: Estimand = OfRegression()
    for name, read in ESTIMANDS.items():
        if settings.get(name) is not None:
            estimand = read(f"{key}.{name}", settings[name], estimand, source)
    return estimand
