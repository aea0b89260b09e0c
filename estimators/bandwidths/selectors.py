"""The bandwidth selectors. Each of SELECTORS serves both `select_bandwidth` and studies."""

from typing import Protocol

import numpy as np

from estimators.bandwidths import criteria, plugin
from estimators.bandwidths.plugin import PlugIn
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

    def refusal(self, degree: int, derivative: int) -> str | None:
        """If it does not serve this fit, words that complete "it is defined ..."."""

    def choose(self, tuning: Tuning, name: str) -> Bandwidth:
        """Raises NoBandwidthError if the sample supports no h."""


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
    "rule_of_thumb": PlugIn(
        "the rule of thumb of Fan and Gijbels",
        plugin.rule_of_thumb,
        serves=lambda degree, derivative: (degree - derivative) % 2 == 1,
        scope="where degree - derivative is odd",
    ),
    "plugin": PlugIn(
        "the plug-in rule of Ruppert, Sheather and Wand",
        plugin.direct_plug_in,
        serves=lambda degree, derivative: (degree, derivative) == (1, 0),
        scope="for the local linear fit of m itself",
    ),
}


def check_serves(name: str, degree: int, derivative: int) -> None:
    """Refuse a fit for which the selector is not defined, and name those that are."""
    if scope := SELECTORS[name].refusal(degree, derivative):
        others = [k for k, other in SELECTORS.items() if not other.refusal(degree, derivative)]
        hint = f"; {', '.join(others)} may serve" if others else ""
        raise ValueError(
            f"{name} is defined {scope}, not for degree {degree} and derivative {derivative}{hint}"
        )
