"""How far the simulation bears out theory, and any published figures."""

from collections.abc import Iterator
from decimal import Decimal

import numpy as np

from analysis.report.findings import evidence
from analysis.report.findings.comparisons import rank
from analysis.report.findings.evidence import CLEAR
from analysis.report.findings.focus import Focus, series_names
from analysis.report.findings.wording import (
    at,
    measure_name,
    names,
    opening,
    out_of,
    percent,
    power,
    whereabouts,
)
from analysis.report.labels import level_text, listed
from analysis.report.rows import beside_published, sharpest
from analysis.results.digits import plus_minus
from analysis.results.frames import Results
from analysis.results.monte_carlo import LEAST_TO_JUDGE, Estimate
from analysis.results.rates import rate_table
from estimators.compiled import Booleans, Floats

_NEAR = 0.1
"""The relative distance within which a leading term counts as good."""


def unbiased(results: Results, focus: Focus) -> Iterator[str]:
    """Estimators for which theory gives no bias in any cell, and the simulation finds none."""
    found = []
    for name, rows in results.summary.groupby("estimator", sort=False):
        if len(rows) > 1 and (rows.bias_population == 0).all():
            slack = evidence.rounding(results, rows, "bias")
            none = ~evidence.is_clear(sharpest(rows, "bias"), slack)
            found += [name] if (none & evidence.trusted(rows, "bias")).all() else []
    if found:
        yield f"Theory gives {names(found)} no bias in any cell, and the simulation finds none."


def leading_term(results: Results, focus: Focus) -> Iterator[str]:
    """For which h the leading bias is near the simulated one."""
    by_range: dict[str, list[str]] = {}
    off = []
    if focus.over_x:
        return
    for name, rows in focus.along_h.groupby("estimator", sort=False):
        rows = rows[evidence.trusted(rows, "bias") & (rows.bias_leading.abs() > 0)]
        bias = sharpest(rows, "bias")
        room = _NEAR * np.abs(bias.value) - np.abs(rows.bias_leading.to_numpy() - bias.value)
        if (near := room > CLEAR * bias.mcse).any():
            whole = len(rows) == (focus.along_h.estimator == name).sum()
            by_range.setdefault(_which_h(rows.h.to_numpy(), near, whole), []).append(name)
        elif len(rows) and (room < -CLEAR * bias.mcse).all():
            off.append(name)
    parts = [f"for {names(whose)} {which}" for which, whose in list(by_range.items())[:4]]
    clauses = [f"within {_NEAR:.0%} of the simulated bias {listed(parts)}"] if parts else []
    if off:
        clauses.append(
            f"over {_NEAR:.0%} off {'' if parts else 'the simulated bias '}for {names(off)}"
        )
    if clauses:
        text = f"the leading term is {', but '.join(clauses)}."
        yield opening(focus.named_place("h_rule"), text)


def best_bandwidth(results: Results, focus: Focus) -> Iterator[str]:
    """The fixed h of least error, against the asymptotic optimum."""
    over_x = len(focus.curves) and (focus.over_x or results.summary.x_rule.nunique() > 3)
    frame, measure = (focus.curves, "mise") if over_x else (focus.along_h, "mse")
    parts = []
    fixed = frame[~frame.h_rule.isin(results.chosen_rules)]
    for name, rows in list(fixed.groupby("estimator", sort=False))[:4]:
        ranking = rank(results, rows, rows.h_rule.tolist(), measure)
        if len(rows) < 3 or not any(ranking.beaten):
            continue
        least = ranking.rows.h[~np.array(ranking.beaten)]
        ends = dict.fromkeys(level_text(h, 3) for h in (least.min(), least.max()))
        notes = ["the end of the grid"] if least.isin([rows.h.min(), rows.h.max()]).any() else []
        if np.isfinite(optimum := rows.h_optimal.iloc[0]):
            notes.append(f"asymptotically {level_text(optimum, 3)}")
        parts.append(
            f"{' to '.join(ends)} for {name}" + (f" ({'; '.join(notes)})" if notes else "")
        )
    if parts:
        place = focus.named_place("h_rule", *(["x_rule"] if over_x else []))
        text = f"the h of least {measure_name(measure)} is {listed(parts)}."
        yield opening(place, text)


def finite_sample(results: Results, focus: Focus) -> Iterator[str]:
    """Cells where the simulation is further from finite-sample theory than half the step to it."""
    summary = results.summary
    rows = summary[
        summary.mse_finite.notna()
        & evidence.trusted(summary, "mse")
        & (summary.mse_refined_mcse > 0)
    ]
    if rows.empty:
        return
    missed = np.zeros(len(rows), dtype=bool)
    for measure in "bias", "mse":
        simulated, finite = sharpest(rows, measure), rows[f"{measure}_finite"].to_numpy()
        half_step = np.abs(finite - rows[f"{measure}_population"].to_numpy()) / 2
        slack = half_step + evidence.rounding(results, rows, measure)
        missed |= evidence.is_clear(Estimate(simulated.value - finite, simulated.mcse), slack)
    gaps = (rows.mse_finite / rows.mse_refined.replace(0, np.nan) - 1).abs()
    scope = " without heavy tails" if evidence.heavy(summary).any() else ""
    text = (
        f"Finite-sample theory accounts for the bias and MSE in "
        f"{out_of((~missed).sum(), len(rows), 'cell')}{scope}"
    )
    if gaps.notna().any():
        which = " in the median one" if len(rows) > 1 else ""
        text += f"; its MSE is off by {percent(gaps.median())}{which}"
    if missed.any():
        where = whereabouts(rows[missed], rows, results.factors)
        text += f". Elsewhere{where} its term in 1/n is off by more than half"
    yield f"{text}."


def rates(results: Results, focus: Focus) -> Iterator[str]:
    """How fast the MSE falls with n."""
    sharper = sharpest(results.summary, "mse").columns("mse")
    rows = rate_table(results.summary.assign(**sharper), results.factors)
    rows = rows[(rows.measure == "mse") & rows.slope.notna() & ~evidence.heavy(rows)]
    if results.summary.replications.min() < LEAST_TO_JUDGE:
        return
    for key in results.factors:
        rows = rows[rows[key] == focus.place[key]]
    rows = rows[evidence.is_clear(Estimate(rows.slope, rows.slope_mcse))]
    x_rules = rows.x_rule.unique() if rows.x_rule.nunique() <= 2 else [focus.place["x_rule"]]
    for x in x_rules:
        parts = [
            f"{_rate(row.slope, row.slope_mcse)} for {row.estimator}"
            + (f" (in the limit {power('n', row.exponent)})" if np.isfinite(row.exponent) else "")
            for row in rows[rows.x_rule == x].drop_duplicates("estimator").head(4).itertuples()
        ]
        if parts:
            place = focus.named_place("n", "h_rule") | {"x_rule": x}
            yield f"At {at(place)}, the MSE goes as {listed(parts)}."


def coverage(results: Results, focus: Focus) -> Iterator[str]:
    """Intervals that undercover, and the worst cell of each."""
    summary, sound = results.summary, []
    judged = summary[summary.coverage.notna() & (summary.intervals >= LEAST_TO_JUDGE)]
    for name, rows in judged.groupby("estimator", sort=False):
        error = np.fmax(rows.coverage_mcse, np.sqrt(rows.level * (1 - rows.level) / rows.intervals))
        short = rows[rows.coverage < rows.level - CLEAR * error]
        if short.empty:
            sound.append(name)
            continue
        worst = short.loc[short.coverage.idxmin()]
        keys = [k for k in (*results.factors, "n", "h_rule", "x_rule") if rows[k].nunique() > 1]
        where = f" in {out_of(len(short), len(rows), 'cell')}, down to" if len(rows) > 1 else ", at"
        text = (
            f"The {100 * worst.level:g}% interval of {name} undercovers{where} {worst.coverage:.1%}"
        )
        text += f" at {at(worst[keys].to_dict())}" if keys else ""
        if abs(worst.coverage_population - worst.coverage) < (worst.level - worst.coverage) / 4:
            text += f", where its bias and length predict {worst.coverage_population:.1%}"
        yield f"{text}."
    if sound:
        yield f"No interval of {names(sound)} clearly undercovers."


def rejections(results: Results, focus: Focus) -> Iterator[str]:
    """Say how often each estimator's intervals exclude the null value, over the whole study."""
    summary = results.summary
    if "rejection_rate" not in summary:
        return
    judged = summary[summary.rejection_rate.notna() & (summary.intervals >= LEAST_TO_JUDGE)]
    parts = []
    for name, rows in list(judged.groupby("estimator", sort=False))[:4]:
        low, high = (
            rows.loc[k] for k in (rows.rejection_rate.idxmin(), rows.rejection_rate.idxmax())
        )
        gap = Estimate(
            high.rejection_rate - low.rejection_rate,
            high.rejection_rate_mcse + low.rejection_rate_mcse,
        )
        if evidence.is_clear(gap):
            parts.append(f"{low.rejection_rate:.1%} to {high.rejection_rate:.1%} for {name}")
        else:
            parts.append(f"{rows.rejection_rate.median():.1%} for {name}")
    if parts:
        yield f"The share of intervals that exclude the null value is {listed(parts)}."


def bands(results: Results, focus: Focus) -> Iterator[str]:
    """How often a simultaneous band covers at every x."""
    config = results.configs[0]
    shared = config.get("simultaneous", False)
    banded = [one["name"] for one in config["estimators"] if one.get("simultaneous", shared)]
    rows = focus.curves
    if len(rows) and banded and rows.replications.min() >= LEAST_TO_JUDGE:
        rows = rows[rows.band_coverage.notna()]
        shares = [
            f"{share:.1%} for {name}" for name, share in zip(series_names(rows), rows.band_coverage)
        ]
        if shares:
            text = f"the share of samples covered at every x at once is {listed(shares[:4])}."
            yield opening(focus.named_place("h_rule", "x_rule"), text)


def published(results: Results, focus: Focus) -> Iterator[str]:
    """Whether each published figure is within the two simulations' errors and its own rounding."""
    if (rows := beside_published(results)).empty or rows.replications.min() < LEAST_TO_JUDGE:
        return
    settings = results.configs[0]["published"]
    theirs = settings.get("replications", rows.replications)
    error = rows.simulated_mcse.fillna(0) * np.sqrt(1 + rows.replications / theirs)
    places = rows.published.map(_decimals).groupby(rows.measure).transform("max")
    differ = rows[(rows.simulated - rows.published).abs() > CLEAR * error + 0.5 * 10.0**-places]
    text = (
        f"Ours agree with {out_of(len(rows) - len(differ), len(rows), 'figure')} of "
        f"{settings.get('source', 'the paper')}, within {CLEAR} combined errors and rounding."
    )
    for row in differ.head(2).itertuples():
        ours, x = plus_minus(row.simulated, row.simulated_mcse), level_text(row.x_rule, 3)
        what = f"{measure_name(row.measure)} of {row.estimator}"
        text += f" The {what} at x = {x} is {ours} against their {row.published:g}."
    yield text


def _rate(slope: float, error: float) -> str:
    """With its error, unless that is too small to show."""
    return power("n", slope) if CLEAR * error < 0.01 else f"n^({plus_minus(slope, error)})"


def _decimals(figure: float) -> int:
    return max(-int(Decimal(repr(figure)).normalize().as_tuple().exponent), 0)


def _which_h(h: Floats, near: Booleans, whole: bool) -> str:
    """`whole` says whether these are all the h of the study."""
    if near.all() and whole and len(h) > 1:
        return "at every h"
    low, high = h[near].min(), h[near].max()
    if near.sum() <= 2 or not near[(low <= h) & (h <= high)].all():
        return f"at h = {names(level_text(value, 3) for value in np.sort(h[near]))}"
    start = "" if low == h.min() and whole else f" from {level_text(low, 3)}"
    return f"with h{start} up to {level_text(high, 3)}"
