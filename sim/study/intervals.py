"""An estimator's settings for its interval."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from analysis.errors import blaming
from analysis.theory.model import Smoother
from estimators.compiled import Floats
from estimators.inference.intervals import (
    INTERVALS,
    Interval,
    IntervalMethod,
    SampleRequest,
    check_interval,
)
from estimators.inputs import one_of
from estimators.sample import Data
from sim.formulas.parser import Formula, parse
from sim.study.bandwidths.rule import Options


@dataclass(frozen=True)
class IntervalPlan:
    name: str
    level: float
    options: Options
    b: Any
    """The pilot bandwidth as it was given: a number, a formula in h and n, or None."""
    simultaneous: bool

    @property
    def method(self) -> IntervalMethod:
        return INTERVALS[self.name]

    @property
    def is_plain(self) -> bool:
        """Whether it is a fit plus and minus z standard errors, which sums and theory can give."""
        return self.b is None and not self.simultaneous and "b" in self.method.options

    def pilot(self, n: int) -> Formula | None:
        """b as a formula in h."""
        return None if self.b is None else parse(self.b, "h", {"n": n})

    def check(self, smoother: Smoother, points: int) -> None:
        band = points if self.simultaneous else 0
        check_interval(
            self.name, smoother.degree, smoother.derivative, self.options.smoothness, band
        )

    def on_samples(
        self, data: Data, smoother: Smoother, x: Floats, h: Floats, b: Floats | None
    ) -> Interval:
        fits = data, smoother.kernel, x, h, smoother.degree, smoother.derivative, smoother.sides
        pilot, options = b if "b" in self.method.options else None, self.options
        how = options.residuals, self.level, pilot, options.smoothness, self.simultaneous
        return self.method(SampleRequest(*fits, *how))


def read_interval(
    key: str, settings: dict[str, Any], level: float, options: Options, simultaneous: Any
) -> IntervalPlan | None:
    """`simultaneous` is the study's, which holds unless the estimator says otherwise."""
    if "interval" not in settings:
        return None
    name = one_of(f"{key}.interval", settings["interval"], INTERVALS)
    band = read_switch(f"{key}.simultaneous", settings.get("simultaneous", simultaneous))
    with blaming(f"{key}.b"):
        if "b" in settings:
            parse(settings["b"], "h", {"n": 1})
    return IntervalPlan(name, level, options, settings.get("b"), band)


def read_switch(key: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{key}: must be true or false, not {value!r}")
    return bool(value)
