"""The tables that suit a run."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from analysis.report.rows import excerpt, named_pairs, varying, with_measure
from analysis.report.tables.pivot import Pivot, Table, pivot
from analysis.results import flags
from analysis.results.columns import further_measures
from analysis.results.frames import Results

PUBLISHED = ("bias", "abs_bias", "variance", "mse", "coverage", "length")
"""The measures for which an experiment may list a paper's figures."""

_MOST_ROWS = 40
_THEORY = {
    f"{m}_{kind}": kind.capitalize()
    for m in ("bias", "variance", "mse")
    for kind in ("leading", "population")
}


def standard_tables(
    results: Results, most: int = _MOST_ROWS, only: Collection[str] | None = None
) -> dict[str, Table]:
    """Large runs show an even excerpt; the CSV files in the run folder hold every row."""
    tables = {}
    for name, frame, values, caption in _contents(results):
        if frame.empty or (only is not None and name not in only):
            continue
        shown = frame if name == "published" else excerpt(frame, results.factors, most)
        if len(shown) < len(frame):
            caption += f" An excerpt: {len(shown)} of {len(frame):,} rows."
        # An excerpt may hold one value of a key, and must still say which.
        rows = [
            *varying(frame, results.factors),
            "estimator",
            *frame.columns.intersection(["measure"]),
        ]
        values = [values[0], *(value for value in values[1:] if shown[value].notna().any())]
        spec = Pivot(values, rows, labels=_THEORY, caption=caption)
        tables[name] = pivot(replace(results, summary=shown), spec)
    return tables


def _contents(results: Results) -> Iterator[tuple[str, pd.DataFrame, list[str], str]]:
    """Each table's name, rows, measures and caption."""
    summary = results.summary
    for measure, name in ("bias", "Bias"), ("variance", "Variance"), ("mse", "Mean squared error"):
        simulated = ["bias", "bias_refined"] if measure == "bias" else [measure]
        values = [*simulated, f"{measure}_leading", f"{measure}_population"]
        yield measure, summary, values, f"{name}: simulated, and in theory."

    values = ["bias_difference", "bias_difference_leading", "mse_difference"]
    yield "differences", named_pairs(results), values, "Paired differences on the same samples."

    if further := further_measures(list(summary)):
        yield "measures", summary, ["rmse", *further], "Further measures."

    further = further_measures(list(results.integrated))
    values = ["mise", "mise_relative", *further, "integrated_squared_bias", "integrated_variance"]
    yield "integrated", results.integrated, values, "Errors integrated over x."

    values = ["coverage", "length", "mean_se", "se_ratio"]
    yield "intervals", summary[summary.length.notna()], values, "Confidence intervals."

    chosen = summary[summary.h_sd.notna()]
    at_limit = chosen["flags"].str.contains(flags.AT_LIMIT)
    chosen = chosen.assign(flags=np.where(at_limit, flags.AT_LIMIT, ""))
    # One row stands for a curve, unless its rule gives each x an h of its own.
    keys = [*results.factors, "estimator", "n", "h_rule"]
    distinct = chosen.groupby([*keys, "failures"]).h.transform("nunique")
    along_x = distinct.groupby([chosen[key] for key in keys]).transform("max") > 1
    chosen = chosen[along_x | ~chosen.duplicated(keys)]
    if along_x.any():
        chosen = chosen.assign(x_rule=chosen.x_rule.where(along_x, "all"))
    yield "bandwidths", chosen, ["h", "h_sd", "edge_hits", "capped"], "The bandwidths chosen."

    values = ["slope", "exponent", "population_slope"]
    yield "rates", results.rates, values, "Log-log slopes against n."

    values = ["simulated", "leading_term", "higher_orders", "finite_sample"]
    caption = (
        "The simulated bias, as the leading term plus higher orders in h (population less "
        "leading) plus the finite sample (simulated less population)."
    )
    yield "gaps", _gaps(summary), values, caption

    if len(results.configs) == 1 and (published := results.configs[0].get("published")):
        caption = f"Our figures beside those of {published.get('source', 'the paper')}."
        rows = _beside_published(summary, published["values"])
        yield "published", rows, ["simulated", "published"], caption


def _gaps(summary: pd.DataFrame) -> pd.DataFrame:
    rows = summary[summary.bias_population.notna()]
    value, error = (
        rows.bias_refined.fillna(rows.bias),
        rows.bias_refined_mcse.fillna(rows.bias_mcse),
    )
    higher = rows.bias_population - rows.bias_leading
    rounding = 1e-13 * (rows.truth.abs() + rows.bias_leading.abs())
    return rows.assign(
        simulated=value,
        simulated_mcse=error,
        leading_term=rows.bias_leading,
        higher_orders=higher.mask(higher.abs() < rounding, 0.0),
        finite_sample=value - rows.bias_population,
        finite_sample_mcse=error,
    )


def _beside_published(
    summary: pd.DataFrame, values: dict[str, dict[str, list[float]]]
) -> pd.DataFrame:
    parts = []
    for estimator, measures in values.items():
        for measure, figures in measures.items():
            rows = with_measure(summary[summary.estimator == estimator], measure)
            published = np.resize(np.array(figures, dtype=float), len(rows))
            parts.append(
                rows.assign(
                    measure=measure,
                    simulated=rows.value,
                    simulated_mcse=rows.mcse,
                    published=published,
                )
            )
    return pd.concat(parts, ignore_index=True)
