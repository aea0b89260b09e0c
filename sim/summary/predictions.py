"""What theory says of a study's cells, and the curves and the sample that its figures draw."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from analysis.results import flags
from analysis.theory import columns as theory
from analysis.theory.model import Model
from analysis.theory.population import Population
from estimators import local_polynomial
from estimators.compiled import Booleans, Floats
from estimators.kernels import SIDES
from sim.data.streams import Streams
from sim.study.cells import Cells, Curve
from sim.study.settings import Study

_DENSE_H, _DENSE_X, _MOST_SERIES = 48, 161, 24
_EXAMPLE_POINTS = 500


@dataclass(frozen=True)
class Predictions:
    """For the cells of one n. Theory is NaN unless a cell is a built-in fit at a fixed h."""

    columns: dict[str, Floats]
    boundary: Booleans
    sparse_chance: Floats
    no_theory: Booleans
    populations: dict[Curve, Population]


def predict(model: Model, cells: Cells) -> Predictions:
    columns = {name: np.full(len(cells), np.nan) for name in theory.COLUMNS}
    boundary, sparse, populations = np.zeros(len(cells), dtype=bool), np.zeros(len(cells)), {}
    linear, points = [curve for curve in cells.curves if curve.linear], len(cells.x_rules)
    for smoother in dict.fromkeys(curve.estimator.smoother for curve in linear):
        curves = [curve for curve in linear if curve.estimator.smoother == smoother]
        index = np.concatenate([curve.first + np.arange(points) for curve in curves])
        x, h = cells.joined("x")[index], cells.joined("h")[index]
        values, population = theory.theory_columns(model, smoother, np.full(len(x), cells.n), x, h)
        for name in theory.COLUMNS:
            columns[name][index] = values[name]
        boundary[index] = theory.at_boundary(model, smoother, x, h)
        sparse[index] = theory.sparse_window_chance(model, smoother, cells.n, x, h)
        for k, curve in enumerate(curves):
            part = slice(k * points, (k + 1) * points)
            populations[curve] = Population(*(array[part] for array in vars(population).values()))
    no_theory = np.isnan(columns["mse_leading"] + columns["mse_population"])
    verdicts: dict[Any, Booleans] = {}
    for curve in (curve for curve in cells.curves if not curve.linear):
        fit = curve.estimator.smoother, curve.x.tobytes()
        if fit not in verdicts:
            verdicts[fit] = theory.assumptions_fail(model, curve.estimator.smoother, curve.x)
        no_theory[curve.cells] = verdicts[fit]
    return Predictions(columns, boundary, sparse, no_theory, populations)


def dense_theory(study: Study) -> pd.DataFrame:
    """Theory along h and along x, wherever the study's own grid is too coarse for a smooth line."""
    frames = []
    for estimator in study.estimators:
        series = [
            one
            for cells in study.cells
            for one in _series(
                cells, [c for c in cells.curves if c.estimator is estimator and c.linear]
            )
        ]
        if series:
            rows = pd.DataFrame(
                {
                    key: np.concatenate(
                        [np.broadcast_to(one[key], len(one["x"])) for one in series]
                    )
                    for key in series[0]
                }
            )
            model, smoother = study.source.model, estimator.smoother
            n, x, h = (rows[key].to_numpy(float) for key in ("n", "x", "h"))
            columns = theory.theory_columns(model, smoother, n, x, h)[0]
            words = flags.words({flags.BOUNDARY: theory.at_boundary(model, smoother, x, h)})
            frames.append(pd.concat([rows, pd.DataFrame(columns | {"flags": words})], axis=1))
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
    if 4 <= len(cells.x_rules) < 100 and len(curves) <= _MOST_SERIES:
        for curve in curves:
            dense = np.linspace(curve.x.min(), curve.x.max(), _DENSE_X)
            along = {"h": curve.h[0], "x": dense, "h_rule": curve.rule, "x_rule": ""}
            series.append(common | {"along": "x"} | along)
    return series


def illustration(study: Study, summary: pd.DataFrame) -> tuple[pd.DataFrame, ...]:
    """The model on a grid, the first sample of the first n, and each fit of m at its middle h."""
    model, n = study.source.model, study.cells[0].n
    design = model.design
    ends = np.array([design.lower, design.upper])
    start, stop = np.where(np.isinf(ends), design.quantile(np.array([0.005, 0.995])), ends)
    x = np.linspace(start, stop, 201)
    with np.errstate(invalid="ignore"):
        curves = {
            "density": design.density(x),
            "regression": model.regression(x),
            "sd": model.sd(x),
        }
    sample, fits = Streams(study.source, study.seed, n).sample(0), []
    first = summary[summary.n == n]
    for estimator in study.estimators:
        used, smoother = (
            np.sort(first.h[first.estimator == estimator.name].dropna()),
            estimator.smoother,
        )
        if (
            len(used)
            and not (estimator.function or smoother.derivative)
            and np.isfinite(sample.y).all()
        ):
            h, side = used[len(used) // 2], {v: k for k, v in SIDES.items()}[smoother.side]
            fit = local_polynomial(
                *sample, x, np.full(len(x), h), smoother.degree, smoother.kernel.name, side=side
            )
            fits.append(
                pd.DataFrame({"estimator": estimator.name, "h": h, "x": x, "value": fit.value})
            )
    shown = np.unique(np.linspace(0, n - 1, _EXAMPLE_POINTS).astype(int))
    return (
        pd.DataFrame({"x": x} | {k: np.where(np.isinf(v), np.nan, v) for k, v in curves.items()}),
        pd.DataFrame({"n": n, "x": sample.x[shown], "y": sample.y[shown]}),
        pd.concat(fits, ignore_index=True)
        if fits
        else pd.DataFrame(columns=["estimator", "h", "x", "value"]),
    )
