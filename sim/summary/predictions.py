"""What theory says of a study's cells, and the smooth curves of it that figures draw."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from analysis.results import flags
from analysis.results.targets import STATED
from analysis.theory.columns import (
    COLUMNS,
    INTERVAL_COLUMNS,
    assumptions_fail,
    at_boundary,
    interval_columns,
    sparse_window_chance,
    theory_columns,
)
from analysis.theory.discrete import Discrete
from analysis.theory.model import Model
from analysis.theory.population import Population, total
from estimators.compiled import Booleans, Floats
from sim.data.source import Source
from sim.study.cells import Cells, Curve
from sim.study.estimators import Estimator
from sim.study.settings import Study

_DENSE_H, _DENSE_X, _MOST_SERIES, _MOST_VALUES = 48, 161, 24, 3000


@dataclass(frozen=True)
class Predictions:
    """For the cells of one n. Theory is NaN unless a cell is a built-in fit at a fixed h."""

    columns: dict[str, Floats]
    boundary: Booleans
    sparse_chance: Floats
    no_theory: Booleans
    populations: dict[Curve, list[Population]]
    """Of each side."""


def predict(cells: Cells) -> Predictions:
    model, points = cells.source.model, len(cells.x_rules)
    columns = {name: np.full(len(cells), np.nan) for name in (*COLUMNS, *INTERVAL_COLUMNS)}
    boundary, sparse, populations = np.zeros(len(cells), dtype=bool), np.zeros(len(cells)), {}
    covered = [curve for curve in cells.curves if curve.linear and model]
    for smoother in dict.fromkeys(curve.estimator.smoother for curve in covered):
        assert model
        curves = [curve for curve in covered if curve.estimator.smoother == smoother]
        index = np.concatenate([curve.first + np.arange(points) for curve in curves])
        x, h, truth = (cells.joined(key)[index] for key in ("x", "h", "truth"))
        values, sides = theory_columns(model, smoother, np.full(len(x), cells.n), x, h, truth)
        for name in COLUMNS:
            columns[name][index] = values[name]
        boundary[index] = at_boundary(model, smoother, x, h)
        sparse[index] = sparse_window_chance(model, smoother, cells.n, x, h)
        for k, curve in enumerate(curves):
            part = slice(k * points, (k + 1) * points)
            populations[curve] = [side.rows(part) for side in sides]
    for estimator in dict.fromkeys(
        curve.estimator for curve in covered if curve.estimator.interval
    ):
        assert model
        index = np.flatnonzero(
            cells.each("linear") & (cells.each("estimator.name") == estimator.name)
        )
        x, h, truth = (cells.joined(key)[index] for key in ("x", "h", "truth"))
        for name, predicted in _of_intervals(
            model, estimator, np.full(len(x), cells.n), x, h, truth
        ).items():
            columns[name][index] = predicted

    no_theory = np.isnan(columns["bias_population"])
    if model and model.continuous:
        no_theory |= np.isnan(columns["mse_leading"])
    verdicts: dict[Any, Booleans] = {}
    for curve in cells.curves:
        if curve in populations:
            no_theory[curve.cells] |= np.isnan(
                total(curve.estimator.smoother, populations[curve]).variance
            )
        else:
            fit = curve.estimator.smoother, curve.x.tobytes()
            if fit not in verdicts:
                verdicts[fit] = _too_rough(cells.source, curve)
            no_theory[curve.cells] = verdicts[fit]
    return Predictions(columns, boundary, sparse, no_theory, populations)


def _of_intervals(
    model: Model, estimator: Estimator, n: Floats, x: Floats, h: Floats, truth: Floats
) -> dict[str, Floats]:
    """Theory covers the intervals that are a fit plus and minus z standard errors."""
    if not (plan := estimator.interval) or not plan.is_plain:
        return dict.fromkeys(INTERVAL_COLUMNS, np.full(len(x), np.nan))
    smoother = estimator.smoother
    centre = replace(smoother, degree=smoother.degree + plan.method.extra_degree)
    return interval_columns(model, centre, n, x, h, truth, plan.options.residuals, plan.level)


def _too_rough(source: Source, curve: Curve) -> Booleans:
    """Where m has a jump or a kink, or the design a hole, as far as they are known."""
    smoother = curve.estimator.smoother
    if source.model and source.model.continuous:
        return assumptions_fail(source.model, smoother, curve.x)
    if source.model:
        return np.zeros(len(curve.x), dtype=bool)  # Theory for a discrete design needs no more.
    if source.regression is None or curve.estimator.estimand.key == STATED:
        return np.zeros(len(curve.x), dtype=bool)
    order = max(smoother.degree, smoother.derivative) + 1
    return np.isnan(source.domain.derivative(source.regression, curve.x, order, smoother.sides))


def dense_theory(study: Study) -> pd.DataFrame:
    """Theory along h and along x, wherever the study's own grid is too coarse for a smooth line."""
    model, frames = study.source.model, []
    if model and isinstance(model.design, Discrete) and len(model.design.values) > _MOST_VALUES:
        return pd.DataFrame()  # Each window would be a sum over all the values in it.
    for estimator in study.estimators:
        series = []
        for cells in study.cells:
            series += _series(
                cells, [c for c in cells.curves if c.estimator is estimator and c.linear]
            )
        # A user's function for the truth may be slow, or known at the study's own x alone.
        if model and series and not estimator.estimand.function:
            rows = {
                key: np.concatenate([np.broadcast_to(one[key], len(one["x"])) for one in series])
                for key in series[0]
            }
            n, x, h = (rows[key].astype(float) for key in ("n", "x", "h"))
            try:
                truth = estimator.estimand.truth(study.source, x)
            except ValueError:  # A stated truth need not exist between the study's x.
                continue
            columns = theory_columns(model, estimator.smoother, n, x, h, truth)[0]
            columns |= _of_intervals(model, estimator, n, x, h, truth)
            words = flags.words({flags.BOUNDARY: at_boundary(model, estimator.smoother, x, h)})
            frames.append(pd.DataFrame(rows | columns | {"flags": words}))
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def _series(cells: Cells, curves: list[Curve]) -> list[dict[str, Any]]:
    curves = sorted((c for c in curves if np.ptp(c.h) == 0), key=lambda curve: curve.h[0])
    if not curves:
        return []
    common, series = {"estimator": curves[0].estimator.name, "n": cells.n}, []
    h, x = np.array([c.h[0] for c in curves]), np.array([c.x for c in curves])
    if h[0] < h[-1] and len(h) < _DENSE_H and len(cells.x_rules) <= _MOST_SERIES:
        dense = np.geomspace(h[0], h[-1], _DENSE_H)
        for rule, points in zip(cells.x_rules, x.T):
            # x may be a formula in h. Between the simulated h it is known only if that is a line.
            if np.allclose(np.interp(h, h[[0, -1]], points[[0, -1]]), points, rtol=1e-12, atol=0):
                along = {"h": dense, "x": np.interp(dense, h, points), "h_rule": "", "x_rule": rule}
                series.append(common | {"along": "h"} | along)
    has_curve = not curves[0].estimator.smoother.jump  # Between its cutoffs, a jump is 0.
    if has_curve and 4 <= len(cells.x_rules) < 100 and len(curves) <= _MOST_SERIES:
        for curve in curves:
            dense = np.linspace(curve.x.min(), curve.x.max(), _DENSE_X)
            along = {"h": curve.h[0], "x": dense, "h_rule": curve.rule.text, "x_rule": ""}
            series.append(common | {"along": "x"} | along)
    return series
