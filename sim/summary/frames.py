"""From the tallies of a study to its tables of results."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from analysis.results import flags, measures
from analysis.results.digits import range_text
from analysis.theory.leading import optimal_integrated_bandwidth
from estimators.compiled import Booleans, Floats
from estimators.kernels import EDGE
from sim.data.formula_source import Source
from sim.engine.tallies import DETAILS, Tally
from sim.study.cells import Cells
from sim.study.settings import Precision
from sim.summary.flagging import raised_flags
from sim.summary.predictions import Predictions

Columns = dict[str, Any]

_SUMMARY = (
    *("estimator", "n", "h", "x", "truth", "h_rule", "x_rule", "h_sd", "replications", "failures"),
    *("bias", "bias_mcse", "variance", "variance_mcse", "mse", "mse_mcse"),
    *("bias_refined", "bias_refined_mcse", "bias_leading", "variance_leading", "mse_leading"),
    *("bias_boundary_term", "bias_curvature_term", "bias_density_term"),
    *("bias_population", "variance_population", "mse_population"),
    *("coverage", "coverage_mcse", "length", "length_mcse", "mean_se", "se_ratio"),
    *("se_ratio_mcse", "level"),
    *("intervals", "edge_hits", "capped", "derivative", "bias_order", "h_optimal", "flags"),
)


def measured(source: Source, cells: Cells, tally: Tally, replications: int) -> Columns:
    """The columns of summary.csv that come from simulation, and what its flags need."""
    columns, redrawn = measures.accuracy(tally.errors), source.model.redrawn
    columns["replications"] = np.full(len(cells), replications)
    columns["derivative"] = cells.each("estimator.smoother.derivative")
    columns["failures"] = (replications - tally.errors[0]).astype(np.int64)
    refined, error = measures.refined_bias(tally.refined, tally.failed)
    columns["bias_refined"] = refined
    columns["bias_refined_mcse"] = (
        np.hypot(error, EDGE * cells.joined("truth")) if redrawn else 0 * np.abs(refined)
    )

    covered, length, se, centre_error, h, edge, capped = _of_every_cell(
        cells, tally.details, len(DETAILS)
    )
    columns["coverage"] = measures.mean_and_error(*covered[:3])[0]
    columns["coverage_mcse"] = measures.share_error(columns["coverage"], covered[0])
    columns["length"], columns["length_mcse"] = measures.mean_or_infinity(length)
    columns["mean_se"] = measures.mean_or_infinity(se)[0]
    ratio, error = measures.se_ratio(centre_error, *_of_every_cell(cells, tally.se_pairs, 2))
    infinite = np.isinf(columns["mean_se"])
    columns["se_ratio"] = np.where(infinite, np.inf, ratio)
    columns["se_ratio_mcse"] = np.where(infinite, np.nan, error)
    has_interval = cells.each("estimator.interval").astype(bool) | (covered[0] > 0)
    columns["intervals"] = np.where(has_interval, covered[0], np.nan)
    columns["level"] = np.where(has_interval, cells.each("estimator.level"), np.nan)
    columns["h"] = np.where(h[0] > 0, h[1], cells.joined("h"))
    columns["h_sd"] = measures.standard_deviation(h)
    for name, moments in ("edge_hits", edge), ("capped", capped):
        columns[name] = np.where(moments[0] > 0, np.round(moments[0] * moments[1]), np.nan)
    for name in ("bias", "mse", "bias_refined", "coverage"):
        for column in (name, f"{name}_mcse"):
            columns[column] = np.where(np.isnan(cells.joined("truth")), np.nan, columns[column])
    rounding = source.rounding(cells.joined("truth"), columns["derivative"], columns["h"])
    columns["rounding"] = rounding
    columns["one_draw_dominates"] = np.any(
        [measures.one_square_dominates(moments, rounding) for moments in (tally.errors, length)],
        axis=0,
    )
    return columns


def _of_every_cell(cells: Cells, moments: Floats, kinds: int) -> Floats:
    """Spread the detailed cells' moments over all cells, with a block for each kind of value."""
    spread = np.zeros((6, kinds, len(cells)))
    spread[:, :, cells.each("detailed")] = moments.reshape(6, kinds, -1)
    return spread.swapaxes(0, 1)


def tabulate(
    source: Source,
    cells: Cells,
    predictions: Predictions,
    tally: Tally,
    replications: int,
    precision: Precision | None,
) -> tuple[Columns, Columns, Columns]:
    """The columns of summary.csv, differences.csv and integrated.csv at one n."""
    columns = measured(source, cells, tally, replications) | predictions.columns
    columns |= labels(cells) | {"truth": cells.joined("truth")}
    raised = raised_flags(source, cells, predictions, columns, precision)
    columns["flags"] = flags.words(raised)
    summary = {name: columns[name] for name in _SUMMARY}
    integrated = (
        _integrated(source, cells, tally, columns, raised) if len(cells.x_rules) > 1 else {}
    )
    return summary, _differences(cells, tally, summary, raised), integrated


def labels(cells: Cells) -> Columns:
    return {
        "estimator": cells.each("estimator.name"),
        "n": np.full(len(cells), cells.n),
        "x": cells.joined("x"),
        "h_rule": cells.each("rule"),
        "x_rule": np.tile(cells.x_rules, len(cells.curves)),
    }


def stacked(parts: Sequence[Columns]) -> pd.DataFrame:
    return pd.DataFrame({key: np.concatenate([part[key] for part in parts]) for key in parts[0]})


def _differences(
    cells: Cells, tally: Tally, summary: Columns, raised: dict[str, Booleans]
) -> Columns:
    """Each estimator less its baseline."""
    own, other = cells.pairs.T
    columns = {"estimator": summary["estimator"][own], "baseline": summary["estimator"][other]}
    columns |= {key: summary[key][own] for key in ("n", "h", "x", "h_rule", "x_rule", "derivative")}
    columns["baseline_h_rule"] = summary["h_rule"][other]
    columns["replications"] = summary["replications"][own]
    columns["pairs"] = tally.pairs[0].astype(np.int64)
    columns["failures"] = columns["replications"] - columns["pairs"]
    columns |= measures.paired_means(tally.pairs, "bias_difference", "mse_difference")
    for measure in ("bias", "mse"):
        for kind in ("leading", "population"):
            values = summary[f"{measure}_{kind}"]
            columns[f"{measure}_difference_{kind}"] = values[own] - values[other]
    columns["flags"] = np.array(flags.words({k: v[own] | v[other] for k, v in raised.items()}), str)
    return columns


def _integrated(
    source: Source, cells: Cells, tally: Tally, summary: Columns, raised: dict[str, Booleans]
) -> Columns:
    curves, points = cells.curves, len(cells.x_rules)
    columns = {
        key: summary[key][::points]
        for key in ("estimator", "n", "h", "h_rule", "derivative", "replications")
    }
    by_curve = summary["h"].reshape(-1, points)
    columns["h"] = np.where(np.ptp(by_curve, axis=1) == 0, columns["h"], by_curve.mean(axis=1))
    columns["x_range"] = np.array([range_text(curve.x) for curve in curves])
    columns["failures"] = columns["replications"] - tally.integrals[0].astype(np.int64)
    parts = [
        measures.integrated_parts(groups[:, 0], groups[:, 2:], groups[:, 1], curve.weights)
        for curve, groups in zip(curves, tally.groups.swapaxes(0, 1))
    ]
    columns |= {key: np.array([part[key] for part in parts]) for key in parts[0]}
    columns["mise"], columns["mise_mcse"] = measures.mean_and_error(*tally.integrals[:3])
    undefined = np.isnan(summary["truth"]).reshape(-1, points).any(axis=1)
    for key in ("mise", "mise_mcse", "integrated_squared_bias", "integrated_squared_bias_mcse"):
        columns[key] = np.where(undefined, np.nan, columns[key])
    weights = np.array([curve.weights for curve in curves])
    for kind in ("leading", "population"):
        columns[f"mise_{kind}"] = (weights * summary[f"mse_{kind}"].reshape(-1, points)).sum(axis=1)
    optima: dict[Any, float] = {}
    for curve in curves:
        fit = curve.estimator, curve.x.tobytes()
        if curve.linear and fit not in optima:
            optima[fit] = optimal_integrated_bandwidth(
                source.model, curve.estimator.smoother, np.sort(curve.x), cells.n
            )
    columns["h_optimal"] = np.array(
        [optima.get((c.estimator, c.x.tobytes()), np.nan) for c in curves]
    )
    own = {
        k: np.max(v.reshape(-1, points), axis=1) for k, v in raised.items() if k != flags.BOUNDARY
    }
    rounding = (weights * summary["rounding"].reshape(-1, points) ** 2).sum(axis=1)
    own[flags.HEAVY_TAILS] |= measures.one_value_dominates(tally.integrals, rounding)
    return columns | _paired_integrals(cells, tally, columns["mise"], flags.words(own))


def _paired_integrals(cells: Cells, tally: Tally, mise: Floats, own_flags: list[str]) -> Columns:
    """Against the baseline, at its best h if it has several, and against the best fixed h."""
    position = {pair: k for k, pair in enumerate(cells.curve_pairs)}
    score = dict(zip(cells.curves, np.nan_to_num(mise, nan=np.inf)))
    baselines: dict[Any, list[Any]] = {curve: [] for curve in cells.curves}
    for curve, other in cells.compared:
        baselines[curve] += [other] * ((curve, other) in position)
    for curve, options in baselines.items():
        options[:] = [other for other in options if other.rule == curve.rule] or options
    comoments = np.column_stack([tally.integral_pairs, np.zeros(6)])

    flags_of = dict(zip(cells.curves, own_flags))

    def against(rivals: list[list[Any]]) -> Columns:
        best = [min(options, key=score.__getitem__, default=None) for options in rivals]
        chosen = [
            position[curve, other] if other else -1 for curve, other in zip(cells.curves, best)
        ]
        return measures.difference_and_ratio(comoments[:, chosen], "mise") | {
            "estimator": [other.estimator.name if other else "" for other in best],
            "h_rule": [other.rule if other else "" for other in best],
            "pairs": np.where(np.array(chosen) >= 0, comoments[0, chosen], np.nan),
            "flags": [flags_of[other] if other else "" for other in best],
        }

    baseline = against(list(baselines.values()))
    fixed = against([cells.fixed_rivals(curve) for curve in cells.curves])
    return {
        "baseline": baseline["estimator"],
        "baseline_h_rule": baseline["h_rule"],
        **{name: values for name, values in baseline.items() if name.startswith("mise")},
        "pairs": baseline["pairs"],
        "mise_relative": fixed["mise_ratio"],
        "mise_relative_mcse": fixed["mise_ratio_mcse"],
        "best_fixed_estimator": fixed["estimator"],
        "best_fixed_h_rule": fixed["h_rule"],
        "best_fixed_pairs": fixed["pairs"],
        "own_flags": own_flags,
        "flags": list(map(flags.joined, own_flags, baseline["flags"], fixed["flags"])),
    }
