"""Rules that take h from each sample."""

from typing import Any

import numpy as np

from analysis.theory.model import Smoother
from estimators.bandwidths.selectors import SELECTORS, check_serves
from estimators.bandwidths.tuning import Tuning
from sim.data.streams import Purpose
from sim.study.bandwidths.rule import BandwidthRule, Choice, Occasion


class Selected(BandwidthRule):
    """One of the selectors of `select_bandwidth`."""

    chosen = suits_fit = True

    def __init__(self, name: str) -> None:
        self.text, self.description = name, SELECTORS[name].description
        self.options = SELECTORS[name].options

    def check(self, smoother: Smoother, is_users: bool) -> None:
        check_serves(self.text, smoother.degree, smoother.derivative)

    def choose(self, occasion: Occasion) -> Choice:
        sample, smoother, options = occasion.sample, occasion.smoother, occasion.options
        tuning = Tuning(
            sample.sorted,
            smoother.kernel,
            smoother.degree,
            smoother.derivative,
            options.trim,
            np.array(options.candidates) if options.candidates else None,
            options.folds,
            options.partition,
            lambda: sample.rng(Purpose.ESTIMATOR),
        )
        found = SELECTORS[self.text].choose(tuning, self.text)
        return Choice(np.array([found.h]), found.on_edge, found.capped)

    def sharing(self, occasion: Occasion) -> Any:
        return self.text, occasion.smoother, occasion.options


class Own(BandwidthRule):
    """A user's estimator finds its own h."""

    text, description = "own", "the estimator itself"
    chosen = True

    def check(self, smoother: Smoother, is_users: bool) -> None:
        if not is_users:
            raise ValueError("h: own is for an estimator with a _target_")
