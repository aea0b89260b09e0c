"""The bandwidth selectors. Each of SELECTORS serves both `select_bandwidth` and studies."""

from typing import Any, Protocol

import numpy as np

from estimators.bandwidths import criteria, pilots, plugin
from estimators.bandwidths.imbens import imbens_kalyanaraman
from estimators.bandwidths.minimax import minimax
from estimators.bandwidths.plugin import PlugIn
from estimators.bandwidths.pointwise import AtEachPoint
from estimators.bandwidths.search import Search
from estimators.bandwidths.tuning import Bandwidth, Tuning


class Selector(Protocol):
    """A way to choose one h from a sample."""

    @property
    def description(self) -> str:
        """Completes "h was set by ..." in a paper's methods."""

    @property
    def options(self) -> tuple[str, ...]:
        """The fields of `Tuning` that it heeds, among those that a user may set."""

    @property
    def estimands(self) -> tuple[str, ...]:
        """Those of "value" and "jump" that it serves."""

    @property
    def per_point(self) -> bool:
        """Whether it chooses an h for each of the points, and so needs to know them."""

    def refusal(self, degree: int, derivative: int) -> str | None:
        """If it does not serve this fit, words that complete "it is defined ..."."""

    def choose(self, tuning: Tuning, name: str) -> Bandwidth:
        """Raises NoBandwidthError if the sample supports no h."""


def _is_odd(degree: int, derivative: int) -> bool:
    return (degree - derivative) % 2 == 1


def _is_local_linear(degree: int, derivative: int) -> bool:
    return (degree, derivative) == (1, 0)


_ODD: dict[str, Any] = {"serves": _is_odd, "scope": "where degree - derivative is odd"}
_LOCAL_LINEAR: dict[str, Any] = {
    "serves": _is_local_linear,
    "scope": "for the local linear fit, and no derivative",
}
_ANY: dict[str, Any] = {"serves": lambda degree, derivative: True, "scope": ""}
_WITH_PILOT: dict[str, Any] = {"options": ("residuals",), "has_pilot": True}

SELECTORS: dict[str, Selector] = {
    "cv": Search("leave-one-out cross-validation", criteria.leave_one_out, held_out=True),
    "kfold": Search(
        "k-fold cross-validation",
        criteria.k_fold,
        held_out=True,
        options=("trim", "candidates", "folds", "partition"),
    ),
    "gcv": Search("generalised cross-validation", criteria.generalised),
    "aicc": Search(
        "the corrected AIC",
        criteria.corrected_aic,
        from_variance=lambda variance: np.log(max(variance, 1e-299)) + 1,
    ),
    "rule_of_thumb": PlugIn("the rule of thumb of Fan and Gijbels", plugin.rule_of_thumb, **_ODD),
    "plugin": PlugIn(
        "the plug-in rule of Ruppert, Sheather and Wand", plugin.direct_plug_in, **_LOCAL_LINEAR
    ),
    "mse_dpi": AtEachPoint(
        "the pointwise plug-in rule of Calonico, Cattaneo and Farrell",
        pilots.mse_optimal,
        estimands=("value",),
        **_ODD | _WITH_PILOT,
    ),
    "ik": AtEachPoint(
        "the rule of Imbens and Kalyanaraman",
        imbens_kalyanaraman,
        estimands=("jump",),
        **_LOCAL_LINEAR,
    ),
    "mserd": AtEachPoint(
        "the MSE-optimal rule of Calonico, Cattaneo and Titiunik",
        pilots.mse_optimal,
        estimands=("jump",),
        **_ANY | _WITH_PILOT,
    ),
    "cerrd": AtEachPoint(
        "the coverage-optimal rule of Calonico, Cattaneo and Farrell",
        pilots.coverage_error_of_jump,
        estimands=("jump",),
        **_ANY | _WITH_PILOT,
    ),
    "minimax": AtEachPoint(
        "the least worst-case MSE, as Armstrong and Kolesár propose",
        minimax,
        estimands=("value", "jump"),
        options=("smoothness",),
        **_LOCAL_LINEAR,
    ),
}


def check_serves(name: str, degree: int, derivative: int, estimand: str = "value") -> None:
    """Refuse a fit for which the selector is not defined, and name those that are."""
    serving = [
        k
        for k, one in SELECTORS.items()
        if estimand in one.estimands and not one.refusal(degree, derivative)
    ]
    hint, selector = f"; {', '.join(serving)} may serve" if serving else "", SELECTORS[name]
    if estimand not in selector.estimands:
        raise ValueError(f"{name} is defined for a {selector.estimands[0]}, not a {estimand}{hint}")
    if scope := selector.refusal(degree, derivative):
        raise ValueError(
            f"{name} is defined {scope}, not for degree {degree} and derivative {derivative}{hint}"
        )
