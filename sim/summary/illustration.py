"""The model, one sample and its fits, which the figure of the model draws."""

import numpy as np
import pandas as pd

from analysis.theory.model import Smoother
from estimators.compiled import Floats
from estimators.core.direct import direct_fit
from estimators.core.routes import fit_points
from estimators.data import Data, levelled
from sim.data.source import Source
from sim.data.streams import Sample
from sim.study.settings import Study

_POINTS_SHOWN = 500


def illustration(study: Study, summary: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """From the first sample of the first n. Each fit of m is at its middle h."""
    n = study.cells[0].n
    sample = study.source.streams(study.seed, n).sample(0)
    model, fits = _model(study.source, sample), []
    x, first = model.x.to_numpy().copy(), summary[summary.n == n]
    for estimator in study.estimators if np.isfinite(sample.y).all() else ():
        used, smoother = (
            np.sort(first.h[first.estimator == estimator.name].dropna()),
            estimator.smoother,
        )
        one_h = not all(rule.fills_windows for rule in estimator.h)
        if len(used) and one_h and not (estimator.function or smoother.derivative or smoother.jump):
            h = np.full(len(x), used[len(used) // 2])
            value = _fit(levelled(*sample), smoother, x, h)
            fits.append(pd.DataFrame({"estimator": estimator.name, "h": h, "x": x, "value": value}))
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


def _fit(data: Data, smoother: Smoother, x: Floats, h: Floats) -> Floats:
    """On a small sample the direct fit serves, as the others would take longer to compile."""
    kernel, degree, side = smoother.kernel, smoother.degree, smoother.side
    if len(data.x) > 2000:
        return fit_points(data, x, h, kernel, degree, side)[:, 0]
    b, _ = direct_fit(data.sorted(), kernel.windows(x, h, side), kernel, degree)
    return b[:, 0] + data.level


def shown_rows(n: int) -> Floats:
    return np.unique(np.linspace(0, n - 1, _POINTS_SHOWN).astype(int))


def _model(source: Source, sample: Sample) -> pd.DataFrame:
    """What is known of it, on a grid."""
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
    x = np.linspace(start, stop, 201)
    with np.errstate(invalid="ignore"):
        curves = {
            "density": model.continuous.density(x) if model and model.continuous else np.nan,
            "regression": source.regression(x) if source.regression else np.nan,
            "sd": model.sd(x) if model else np.nan,
        }
    return pd.DataFrame({"x": x} | curves).replace([np.inf, -np.inf], np.nan)
