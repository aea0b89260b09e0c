"""Decide which cells need care. docs/outputs.md gives the meaning of each flag."""

import numpy as np

from analysis.results import flags, monte_carlo
from analysis.results.measures import ERRORS, Measure, Scope
from analysis.results.tally import Tally
from analysis.theory.columns import at_boundary, sparse_window_chance
from estimators.compiled import Booleans
from sim.data.source import Rounding
from sim.study.cells import Cells
from sim.study.measures import Precision
from sim.summary.frames import Columns
from sim.summary.predictions import Predictions


def raised_flags(
    cells: Cells, predictions: Predictions, tally: Tally, columns: Columns
) -> dict[str, Booleans]:
    """Each flag but that of the precision, for each cell. `columns` holds what was measured."""
    model, layout = cells.source.model, cells.layout
    boundary, sparse = predictions.boundary.copy(), predictions.sparse_chance.copy()
    for curve in cells.curves:
        # The windows of a chosen h are judged at its mean.
        h, smoother = columns["h"][curve.cells], curve.estimator.smoother
        if model and curve.rule.chosen and not curve.estimator.function and not np.isnan(h).any():
            boundary[curve.cells] = at_boundary(model, smoother, curve.x, h)
            if not curve.rule.fills_windows:
                sparse[curve.cells] = sparse_window_chance(model, smoother, cells.n, curve.x, h)

    heavy = (columns["replications"] * sparse > 0.01) | cells.source.heavy_noise
    rounding = Rounding(cells.source)(layout.truth, columns["derivative"], columns["h"])
    heavy |= monte_carlo.one_square_dominates(tally.moments(ERRORS, len(cells)), rounding)
    index = layout.interval_cells
    heavy[index] |= monte_carlo.one_square_dominates(
        tally.moments("length", len(index)), rounding[index]
    )

    fits = columns["replications"] - columns["failures"]
    return {
        flags.BOUNDARY: boundary,
        flags.FAILURES: columns["failures"] > 0,
        flags.INTERVAL_FAILURES: columns["intervals"] < fits,
        flags.INFINITE: np.isinf(columns["length"]),
        flags.HEAVY_TAILS: heavy,
        flags.AT_LIMIT: np.fmax(columns["edge_hits"], columns["capped"]) > 0.05 * fits,
        flags.NO_THEORY: predictions.no_theory | np.isnan(layout.truth),
    }


def falls_short(
    cells: Cells, measure: Measure, precision: Precision, columns: Columns, heavy: Booleans
) -> Booleans:
    """The cells that have the measure, and not yet to the precision."""
    name, count = precision.measure, columns["replications"] - columns["failures"]
    has_it, error = cells.having(measure), columns[f"{name}_mcse"]
    if measure.scope is Scope.INTERVALS:
        count = columns["intervals"]
        has_it &= ~np.isnan(count)
    if getattr(measure, "formula", None) is monte_carlo.share:
        # The plain error of a share is too small just when, by chance, it lies near 0 or 1.
        error = np.maximum(error, monte_carlo.agresti_coull_error(columns[name], count))
    return has_it & (heavy | (count < monte_carlo.LEAST_TO_JUDGE) | ~(error < precision.target))
