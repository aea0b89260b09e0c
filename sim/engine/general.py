"""The curves that take work on each sample: fits at a chosen h, and users' estimators."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from analysis.errors import StudyError, interruption
from estimators.bandwidths.tuning import NoBandwidthError
from estimators.compiled import Floats
from sim.data.sorting import SortedBatch
from sim.data.streams import Purpose, Streams
from sim.engine import chosen_fits
from sim.engine.curve_fits import CurveFits, Failure
from sim.engine.user_fits import FURTHER, OF_INTERVAL, checked, columns_of, users_fit, with_interval
from sim.study.bandwidths.rule import Choice, Occasion, Replication
from sim.study.cells import Curve
from sim.user.functions import UserFunction

_OF_CHOICE = ("h", "edge_hits", "capped")
_NO_CHOICE = Choice(np.array([np.nan]))

Problems = dict[str, Failure]
"""For each `culprit` that failed: the first such replication, and why."""


def culprit(curve: Curve) -> str:
    """Names the curves that rest on the same functions of the user's."""
    rule = f" with h from {curve.rule.text}" if curve.rule.function else ""
    return curve.estimator.name + rule


class SlowFits:
    """Fits the curves that are not linear, on the consecutive batches of one chunk.

    Parameters
    ----------
    known : dict
        By a curve's first cell, its fits at the start of the chunk, from an earlier run.
    keep : bool
        Whether to hold on to the fits, for a later run.
    forgive : bool
        Whether a user's failure leaves NaN. If not, it is raised.
    """

    def __init__(
        self,
        curves: list[Curve],
        streams: Streams,
        known: dict[int, CurveFits],
        keep: bool = False,
        forgive: bool = True,
    ) -> None:
        self.curves, self.streams = curves, streams
        self.known, self.keep, self.forgive = known, keep, forgive
        self._failures: dict[Curve, Failure] = {}
        self._parts: dict[int, list[CurveFits]] = defaultdict(list)

    def fit(self, ordered: SortedBatch) -> dict[str, Floats]:
        """The value and all else that the fits give, each of shape (replications, curves, points).

        Linear curves are left blank.
        """
        first, count = ordered.batch.first, len(ordered.batch.x)
        blank = partial(np.full, (count, len(self.curves), len(self.curves[0].x)), np.nan)
        returned = defaultdict(blank, {k: blank() for k in ("value", *OF_INTERVAL, *_OF_CHOICE)})
        fits = _BatchFits(ordered, self.streams, self.forgive)
        for k, curve in enumerate(self.curves):
            if curve.linear:
                continue
            parts = []
            if curve.first in self.known:
                parts.append(self.known[curve.first].between(first, first + count))
            if (start := parts[0].stop if parts else first) < first + count:
                parts.append(fits.fit(curve, start - first))
            for part in parts:
                for key, values in part.values.items():
                    returned[key][part.first - first : part.stop - first, k] = values
                if part.failure:
                    self._failures.setdefault(curve, part.failure)
            if self.keep:
                self._parts[curve.first] += [
                    part.packed() for part in parts if part.first < part.stop
                ]
        return dict(returned)

    def kept(self) -> dict[int, CurveFits]:
        return {first: CurveFits.joined(parts) for first, parts in self._parts.items()}

    def problems(self) -> Problems:
        problems: Problems = {}
        for curve in sorted(self._failures, key=lambda c: (self._failures[c][0], c.first)):
            problems.setdefault(culprit(curve), self._failures[curve])
        return problems


class _BatchFits:
    """The fits on one batch. What a sample gives never depends on the others beside it."""

    def __init__(self, ordered: SortedBatch, streams: Streams, forgive: bool) -> None:
        self.ordered, self.batch = ordered, ordered.batch
        self.streams, self.forgive = streams, forgive
        self._samples: list[Replication] = []
        self._choices: dict[Any, dict[int, Choice]] = defaultdict(dict)
        self._complaints: dict[int, str] = {}
        """By row, what a user's function did wrong in the curve at hand."""

    def fit(self, curve: Curve, start: int) -> CurveFits:
        """In the rows from `start` on."""
        rows, self._complaints = range(start, len(self.batch.x)), {}
        found: dict[str, Floats] = {}
        h: Floats | None = np.tile(curve.h if curve.rule.per_point else curve.h[:1], (len(rows), 1))
        choices = self._choose(curve, rows) if curve.rule.chosen else []
        if choices and choices[0].h is None:
            h = None
        elif choices:
            h = found["h"] = curve.h_scale * _stacked([choice.h for choice in choices])
            found["edge_hits"] = _stacked([choice.on_edge for choice in choices])
            found["capped"] = _stacked([choice.capped for choice in choices])
        if curve.estimator.function:
            found = self._users_fits(curve, rows, h, choices, found)
        else:
            assert h is not None
            found |= self._built_in_fits(curve, start, h, [choice.b for choice in choices])
        found["value"][np.isinf(found["value"])] = np.nan
        row, first = min(self._complaints, default=None), self.batch.first
        failure = None if row is None else (first + row, self._complaints[row])
        return CurveFits(first + start, first + rows.stop, found, failure)

    def _sample(self, r: int) -> Replication:
        if not self._samples:
            batch, rng = self.batch, self.streams.rng
            self._samples = [
                Replication(x, y, self.ordered, row, partial(rng, batch.first + row), {})
                for row, (x, y) in enumerate(zip(batch.x, batch.signal + batch.noise))
            ]
        return self._samples[r]

    def _choose(self, curve: Curve, rows: range) -> list[Choice]:
        """Estimators that differ only in what follows the choice of h share that choice."""
        smoother, options, rule = curve.estimator.smoother, curve.estimator.options, curve.rule
        key = rule.sharing(smoother, options)
        known = {} if key is None else self._choices[key]
        for r in (r for r in rows if r not in known):
            error_at = partial(self._integrated_error, curve, r)
            try:
                known[r] = rule.choose(
                    Occasion(self._sample(r), smoother, options, curve.x, error_at)
                )
            except NoBandwidthError:
                known[r] = _NO_CHOICE
            except Exception as error:
                known[r] = _NO_CHOICE._replace(complaint=self._excuse(curve, rule.function, error))
        self._complaints |= {r: known[r].complaint for r in rows if known[r].complaint}
        return [known[r] for r in rows]

    def _built_in_fits(
        self, curve: Curve, start: int, h: Floats, pilots: list[Any]
    ) -> dict[str, Floats]:
        estimator = curve.estimator
        data = self.ordered.data(estimator.options.residuals).samples(slice(start, None))
        found = {"value": chosen_fits.estimates(data, estimator.smoother, curve.x, h)}
        if estimator.interval:
            b = None
            if any(one is not None for one in pilots):
                b = _stacked([own if one is None else one for one, own in zip(pilots, h)])
            found |= columns_of(curve.interval(data, h, b))
            if b is not None and not curve.pilot and "b" in estimator.interval.method.options:
                found[FURTHER + "b"] = b
        return found

    def _users_fits(
        self,
        curve: Curve,
        rows: range,
        h: Floats | None,
        choices: list[Choice],
        of_choices: dict[str, Floats],
    ) -> dict[str, Floats]:
        function, at = curve.estimator.function, curve.x
        assert function
        found: dict[str, Floats] = defaultdict(partial(np.full, (len(rows), len(at)), np.nan))
        for key, column in of_choices.items():
            found[key][:] = column
        values, fit = found["value"], self._users_call(curve, rows, choices)
        for k, r in enumerate(rows):
            try:
                result = fit(k)
                if isinstance(result, np.ndarray):
                    values[k] = result
                    continue
                for key, column in with_interval(result, curve.estimator.level).items():
                    found[key][k] = column
            except Exception as error:
                self._complaints[r] = self._excuse(curve, function, error)
        for k in np.flatnonzero(~np.isfinite(values).all(axis=1)).tolist():
            # Where no X lies within h, a built-in fit fails too, and there is nothing to look into.
            reach, x = np.inf if h is None else h[k], self.ordered.data().x[rows[k]]
            empty = np.searchsorted(x, at - reach, "right") >= np.searchsorted(x, at + reach)
            if (~np.isfinite(values[k]) & ~empty & ~np.isnan(reach)).any():
                self._complaints.setdefault(rows[k], f"{function.name} returned NaN or infinity")
        return dict(found)

    def _users_call(
        self, curve: Curve, rows: range, choices: list[Choice]
    ) -> Callable[[int], Floats | dict[str, Floats]]:
        """From a position among the rows to the user's estimates there, or to all it returned."""
        function, batch, at = curve.estimator.function, self.batch, curve.x
        assert function

        def fit(k: int) -> dict[str, Floats]:
            sample, h = self._sample(rows[k]), choices[k].h if choices else curve.h
            if choices and h is not None:
                h = curve.h_scale * h
            elif h is not None and not curve.rule.per_point:
                h = h[:1]
            return users_fit(function, sample.x, sample.y, at, h, sample.offers(Purpose.ESTIMATOR))

        if choices or curve.rule.per_point or function.takes:
            return fit
        # In the usual case the whole batch can be copied at once.
        x, y = batch.x[rows.start :].copy(), (batch.signal + batch.noise)[rows.start :]
        arguments, width = list(zip(x, y, np.tile(at, (len(rows), 1)))), float(curve.h[0])

        def fit_on_copies(k: int) -> Floats | dict[str, Floats]:
            result = function.on_own_copies(*arguments[k], width)
            if type(result) is np.ndarray and result.shape == at.shape and result.dtype == float:
                return result
            return checked(function, result, len(at))

        return fit_on_copies

    def _integrated_error(self, curve: Curve, r: int, h: Floats) -> Floats:
        """Of one sample's estimates at each h. NaN at one that leaves an x without an estimate."""
        if function := curve.estimator.function:
            sample, values = self._sample(r), np.full((len(h), len(curve.x)), np.nan)
            for k in range(len(h)):
                try:
                    offers = sample.offers(Purpose.ESTIMATOR)
                    found = users_fit(function, sample.x, sample.y, curve.x, h[k : k + 1], offers)
                    values[k] = found["value"]
                except Exception as error:
                    self._complaints[r] = self._excuse(curve, function, error, always=True)
        else:
            data, smoother = self.ordered.data().samples(slice(r, r + 1)), curve.estimator.smoother
            values = chosen_fits.at_each_h(data, smoother, curve.x, h)
        squares = (values - curve.truth) ** 2
        squares[np.isinf(squares)] = np.nan
        return np.sum(squares * curve.weights, axis=1) if len(curve.x) > 1 else squares[:, 0]

    def _excuse(
        self, curve: Curve, function: UserFunction | None, error: Exception, always: bool = False
    ) -> str:
        """Why a user's function failed on a sample. Any other error is raised again."""
        is_theirs = function and not (isinstance(error, MemoryError) or interruption(error))
        if not (function and is_theirs and (self.forgive or always)):
            raise error
        if isinstance(error, ImportError):
            # That is no property of the sample, and may differ from worker to worker.
            raise StudyError(f"estimators.{culprit(curve)}: {function.failure(error)}") from None
        return function.failure(error)


def _stacked(rows: list[Any]) -> Floats:
    """Each is one number, or one for each point."""
    try:
        return np.array(rows, dtype=float).reshape(len(rows), -1)
    except ValueError:
        return np.array(np.broadcast_arrays(*rows), dtype=float)
