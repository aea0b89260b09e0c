"""The model, one sample and its fits, which the figure of the model draws."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from estimators.compiled import Floats, Integers
from estimators.sample import common_level
from sim.data.source import Source
from sim.data.streams import Batch, Sample
from sim.engine.planned_fits import Estimates, Part, by_kernel
from sim.study.cells import Curve
from sim.study.settings import Study

_POINTS_SHOWN, _GRID_POINTS = 500, 201


def illustration(study: Study, summary: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """From the first sample of the first n. Each fit of m is at its middle h."""
    n = study.cells[0].n
    sample = study.source.streams(study.seed, n).sample(0)
    model = _model(study.source, sample)
    curves = list(_shown_curves(study, summary[summary.n == n], model.x.to_numpy().copy()))
    fits = _fits(curves, sample) if np.isfinite(sample.y).all() else []
    shown = shown_rows(n)
    no_fits = pd.DataFrame(columns=["estimator", "h", "x", "value"])
    observed = {}
    if data := study.source.observed:
        x, y = (values[shown_rows(len(values))] for values in data)
        observed["observed"] = pd.DataFrame({"rows": len(data[0]), "x": x, "y": y})
    return observed | {
        "model": model,
        "example": pd.DataFrame({"n": n, "x": sample.x[shown], "y": sample.y[shown]}),
        "example_fits": pd.concat(fits, ignore_index=True) if fits else no_fits,
    }


def _shown_curves(study: Study, rows: pd.DataFrame, x: Floats) -> Iterator[Curve]:
    """One for each built-in fit of m that can have the same h at every x."""
    for name, curve in {c.estimator.name: c for c in study.cells[0].curves}.items():
        estimator, smoother = curve.estimator, curve.estimator.smoother
        used = np.sort(rows.h[rows.estimator == name].dropna())
        is_fit_of_m = not (estimator.function or smoother.derivative or smoother.jump)
        has_one_h = not all(rule.fills_windows for rule in estimator.h)
        if len(used) and is_fit_of_m and has_one_h:
            yield replace(curve, x=x, h=np.full(len(x), used[len(used) // 2]))


def _fits(curves: list[Curve], sample: Sample) -> list[pd.DataFrame]:
    """Fit each curve to the sample with the engine's own code, so that no more is compiled."""
    count = sum(len(curve.x) for curve in curves)
    out, parts = Estimates(*np.full((3, 1, count), np.nan)), []
    for k, curve in enumerate(curves):
        side, points = curve.estimator.smoother.side, len(curve.x)
        parts.append(Part(curve, 1.0, side, k * points, np.zeros(points), None))
    batch = Batch(0, sample.x[None], sample.y[None], np.zeros((1, len(sample.x))))
    span = sample.x.min(), sample.x.max()
    for fits in by_kernel(parts, len(sample.x), span, common_level(sample.y)):
        fits.fill(batch, fits.workspace(), out, np.empty(0, np.int64))
    return [
        pd.DataFrame({"estimator": c.estimator.name, "h": c.h, "x": c.x, "value": values})
        for c, values in zip(curves, out.errors.reshape(len(curves), _GRID_POINTS))
    ]


def shown_rows(n: int) -> Integers:
    return np.unique(np.linspace(0, n - 1, _POINTS_SHOWN).astype(int))


def _model(source: Source, sample: Sample) -> pd.DataFrame:
    """Tabulate the density, m and sd on a grid of x, as far as they are known."""
    model = source.model
    if model:
        ends = np.array([model.design.lower, model.design.upper])
        start, stop = np.where(
            np.isinf(ends), model.design.quantile(np.array([0.005, 0.995])), ends
        )
    else:
        start, stop = sample.x.min(), sample.x.max()
    if data := source.observed:
        # A far outlier would leave the rest of the data in a sliver.
        low, high = np.quantile(data[0], [0.1, 0.9])
        near = data[0][np.abs(data[0] - (low + high) / 2) <= 4 * (high - low or np.inf)]
        if near[0] < near[-1] and start < near[-1] and near[0] < stop:
            start, stop = max(start, near[0]), min(stop, near[-1])
    x = np.linspace(start, stop, _GRID_POINTS)
    with np.errstate(invalid="ignore"):
        curves = {
            "density": model.continuous.density(x) if model and model.continuous else np.nan,
            "regression": source.regression(x) if source.regression else np.nan,
            "sd": model.sd(x) if model else np.nan,
        }
    return pd.DataFrame({"x": x} | curves).replace([np.inf, -np.inf], np.nan)
