"""Decide which cells need care. docs/outputs.md gives the meaning of each flag."""

import numpy as np

from analysis.results import flags, measures
from analysis.theory import columns as theory
from estimators.compiled import Booleans, Floats
from sim.data.formula_source import Source
from sim.study.cells import Cells
from sim.study.settings import Precision
from sim.summary.predictions import Predictions

Columns = dict[str, Floats]

LEAST_FOR_PRECISION = 100
"""Fewer values than this say too little about their own error."""


def raised_flags(
    source: Source,
    cells: Cells,
    predictions: Predictions,
    columns: Columns,
    precision: Precision | None,
) -> dict[str, Booleans]:
    """Each flag, for each cell. `columns` holds what was measured."""
    boundary, sparse = predictions.boundary.copy(), predictions.sparse_chance.copy()
    for curve in cells.curves:
        # The windows of a chosen h are judged at its mean.
        h, smoother = columns["h"][curve.cells], curve.estimator.smoother
        if curve.chosen and not curve.estimator.function and not np.isnan(h).any():
            boundary[curve.cells] = theory.at_boundary(source.model, smoother, curve.x, h)
            sparse[curve.cells] = theory.sparse_window_chance(
                source.model, smoother, cells.n, curve.x, h
            )
    replications, fits = columns["replications"], columns["replications"] - columns["failures"]
    heavy = (replications * sparse > 0.01) | columns["one_draw_dominates"] | source.heavy_noise
    raised = {
        flags.BOUNDARY: boundary,
        flags.FAILURES: columns["failures"] > 0,
        flags.INTERVAL_FAILURES: columns["intervals"] < fits,
        flags.INFINITE: np.isinf(columns["length"]),
        flags.HEAVY_TAILS: heavy,
        flags.AT_LIMIT: np.fmax(columns["edge_hits"], columns["capped"]) > 0.05 * fits,
        flags.NO_THEORY: predictions.no_theory | np.isnan(cells.joined("truth")),
    }
    if precision:
        raised[flags.SHORT] = _falls_short(cells, columns, heavy, precision)
    return raised


def _falls_short(cells: Cells, columns: Columns, heavy: Booleans, precision: Precision) -> Booleans:
    """The cells that have the measure, and not yet to the precision."""
    measure, count = precision.measure, columns["replications"] - columns["failures"]
    error = columns[f"{measure}_mcse"]
    has_it = ~np.isnan(cells.joined("truth")) | (measure in ("variance", "length"))
    if measure == "bias_refined":
        has_it &= cells.each("linear")
    if measure in ("coverage", "length"):
        count = columns["intervals"]
        has_it &= ~np.isnan(count)
    if measure == "coverage":
        # The plain error is too small just when, by chance, few intervals have missed.
        error = np.maximum(error, measures.agresti_coull_error(columns["coverage"], count))
    return has_it & (heavy | (count < LEAST_FOR_PRECISION) | ~(error < precision.target))
