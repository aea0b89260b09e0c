"""Rules that take h from each sample."""

from functools import partial
from typing import Any

import numpy as np

from analysis.errors import check_name, mapping
from analysis.theory.model import Smoother
from estimators.bandwidths.neighbours import (
    check_neighbours,
    kth_distance,
    neighbour_bandwidths,
    neighbour_count,
)
from estimators.bandwidths.search import minimise
from estimators.bandwidths.selectors import SELECTORS, check_serves
from estimators.bandwidths.tuning import (
    Bandwidth,
    NoBandwidthError,
    Tuning,
    distinct_values,
    range_of_h,
)
from estimators.compiled import Floats
from estimators.fast.search_steps import Span
from sim.data.source import Source
from sim.data.streams import Purpose
from sim.formulas.grids import entries
from sim.formulas.parser import number
from sim.study.bandwidths.rule import (
    LIMITS,
    BandwidthRule,
    Choice,
    Occasion,
    Options,
    Plan,
    past_limits,
)
from sim.user.functions import as_target, load_function, short_name, storable


class Selected(BandwidthRule):
    """One of the selectors of `select_bandwidth`."""

    chosen = suits_fit = True

    def __init__(self, name: str) -> None:
        self.text, self.description = name, SELECTORS[name].description
        self.options = SELECTORS[name].options

    def check(self, smoother: Smoother, is_users: bool) -> None:
        check_serves(self.text, smoother.degree, smoother.derivative, smoother.estimand)

    def choose(self, occasion: Occasion) -> Choice:
        selector, latest = SELECTORS[self.text], occasion.sample.latest_tuning
        key = occasion.smoother, occasion.options, selector.per_point and occasion.x.tobytes()
        if key not in latest:
            latest.clear()
            latest[key] = self._tuning(occasion)
        found = selector.choose(latest[key], self.text)
        return Choice(np.atleast_1d(found.h), found.on_edge, found.capped, b=found.b)

    @staticmethod
    def _tuning(occasion: Occasion) -> Tuning:
        sample, smoother, options = occasion.sample, occasion.smoother, occasion.options
        return Tuning(
            sample.sorted(options.residuals),
            smoother.kernel,
            smoother.degree,
            smoother.derivative,
            options.trim,
            np.array(options.candidates) if options.candidates else None,
            options.folds,
            options.partition,
            partial(sample.rng, Purpose.ESTIMATOR),
            occasion.x,
            smoother.jump,
            options.residuals,
            options.smoothness,
        )

    def sharing(self, smoother: Smoother, options: Options) -> Any:
        return self.text, smoother, *(getattr(options, name) for name in self.options)


class Neighbours(BandwidthRule):
    """At each x, the distance to the k-th nearest X."""

    chosen = fills_windows = True

    def __init__(self, neighbours: float) -> None:
        self.neighbours, self.text = neighbours, f"neighbours {neighbours:.12g}"
        share = f"{100 * neighbours:.10g}% of the" if neighbours <= 1 else f"{neighbours:.0f}"
        self.description = f"the distance that takes in the nearest {share} observations"

    @classmethod
    def read(cls, key: str, value: dict[str, Any], source: Source) -> list[BandwidthRule]:
        listed = entries(
            f"{key}.neighbours", mapping(key, value, ("neighbours",)).get("neighbours")
        )
        return [cls(check_neighbours(number(entry))) for entry in listed]

    def planned(self, plan: Plan) -> Floats:
        k, degree = neighbour_count(self.neighbours, plan.n), plan.smoother.degree
        if k <= degree:
            raise ValueError(f"{self.text} is {k} of {plan.n} rows, too few for degree {degree}")
        return super().planned(plan)

    def choose(self, occasion: Occasion) -> Choice:
        x = occasion.sample.sorted().x
        return Choice(neighbour_bandwidths(x, occasion.x, neighbour_count(self.neighbours, len(x))))


class Oracle(BandwidthRule):
    """The h with the least integrated squared error in this very sample."""

    text = "oracle"
    description = "the oracle, which minimises each sample's integrated squared error"
    options = ("candidates",)
    chosen = suits_fit = needs_truth = True

    def choose(self, occasion: Occasion) -> Choice:
        candidates = occasion.options.candidates
        smooth = occasion.smoother.kernel.gaussian
        among = np.array(candidates) if candidates else Span(*self._range(occasion), smooth)
        found = minimise(self.text, occasion.integrated_error, among, 0.0)
        return Choice(np.array([found.h]), found.on_edge, found.capped)

    @staticmethod
    def _range(occasion: Occasion) -> tuple[float, float]:
        """From the least h that gives every x of the study a fit."""
        x, smoother = occasion.sample.sorted().x, occasion.smoother
        values, _ = distinct_values(x)
        if len(values) < max(smoother.degree + 1, 2):
            raise NoBandwidthError
        needed = min((smoother.degree + 1) * len(smoother.sides), len(values))
        radii = np.sort(kth_distance(values, occasion.x, needed))
        radii = np.maximum(radii, np.diff(values).min() / 2)
        return range_of_h(smoother.kernel, radii, (x[0], x[-1]), True, 2 * len(values) <= len(x))


class UsersSelector(BandwidthRule):
    """select(x, y, **params), which returns one h, or one for each point."""

    chosen = True
    _OF_FIT = ("degree", "derivative", "kernel", "estimand")

    def __init__(self, key: str, settings: dict[str, Any], source: Source) -> None:
        offered = ("at", *self._OF_FIT, "rng", *source.columns)
        self.function = function = load_function(key, settings, ("x", "y"), offered)
        self.text = check_name(key, str(settings.get("name", short_name(settings["_target_"]))))
        self.suits_fit = any(name in function.takes for name in self._OF_FIT)
        params = storable(settings).get("params") or {}
        listed = ", ".join(f"{name} = {value}" for name, value in params.items())
        self.description = f"the function {function.name}" + (f" ({listed})" if listed else "")
        self._domain = source.domain

    @classmethod
    def read(cls, key: str, value: dict[str, Any], source: Source) -> list[BandwidthRule]:
        return [cls(key, as_target(key, value, ("name",)), source)]

    def choose(self, occasion: Occasion) -> Choice:
        function, sample, smoother = self.function, occasion.sample, occasion.smoother
        assert function
        offers: dict[str, Any] = {
            "at": occasion.x.copy,
            "degree": lambda: smoother.degree,
            "derivative": lambda: smoother.derivative,
            "kernel": lambda: smoother.kernel.name,
            "estimand": lambda: smoother.estimand,
            **sample.offers(Purpose.SELECTOR),
        }
        result, marks = function(sample.x, sample.y, offers=offers), (np.nan, np.nan)
        b = None
        if isinstance(result, Bandwidth):
            marks, b = (result.on_edge, result.capped), result.b
            b = None if b is None else function.numbers(b, "b", len(occasion.x), one_will_do=True)
            result = result.h
        h = function.numbers(result, "h", len(occasion.x), one_will_do=True)
        unusable, complaint = np.isnan(h) | past_limits(h, self._domain), ""
        if unusable.any():
            complaint = str(function.wrong(f"h = {h[unusable][0]:g}", f"an h within {LIMITS}"))
        return Choice(np.where(unusable, np.nan, h), *marks, complaint, b)

    def sharing(self, smoother: Smoother, options: Options) -> Any:
        assert self.function
        return id(self.function.function), self.description, self.suits_fit and smoother


class Own(BandwidthRule):
    """A user's estimator finds its own h."""

    text, description = "own", "the estimator itself"
    chosen = True

    def check(self, smoother: Smoother, is_users: bool) -> None:
        if not is_users:
            raise ValueError("h: own is for an estimator with a _target_")
