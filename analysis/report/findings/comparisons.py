"""Which estimator does better, by how much, and why."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from analysis.report.findings import evidence
from analysis.report.findings.focus import Focus, best_curves, series_names
from analysis.report.findings.wording import (
    at,
    measure_name,
    names,
    opening,
    out_of,
    percent,
    power,
    simple,
    whereabouts,
)
from analysis.report.labels import level_text, listed
from analysis.report.rows import sharpest
from analysis.results import flags
from analysis.results.columns import further_measures
from analysis.results.digits import plus_minus
from analysis.results.frames import Results
from analysis.results.monte_carlo import LEAST_TO_JUDGE, Estimate

_TERMS = {
    "bias_boundary_term": ("boundary term", "as the window is cut off on one side"),
    "bias_density_term": ("density term", "as X is denser on one side of x and m is not flat"),
    "bias_curvature_term": ("curvature term", "as m bends more than a fit can follow"),
}
_NO_ERRORS = ("rejection_rate", "relative_length", "centre_bias")
_THEORY = ["bias_leading", "bias_population", "bias_finite", *_TERMS]


class Ranking(NamedTuple):
    """Rows that can be judged, the best first, and which of them are clearly worse than it."""

    rows: pd.DataFrame
    names: list[str]
    margins: list[float]
    """The share of each row's measure by which the best one's is smaller."""
    beaten: list[bool]
    left_out: list[str]
    """The names of the rows that cannot be judged."""

    def row(self, position: int) -> pd.DataFrame:
        return self.rows.iloc[[position]]


def rank(results: Results, rows: pd.DataFrame, labels: list[str], measure: str) -> Ranking:
    trusted, values = evidence.trusted(rows, measure), sharpest(rows, measure).value
    order = np.flatnonzero(trusted)[np.argsort(np.abs(values[trusted]), kind="stable")]
    best, ranked = rows.iloc[order[:1].repeat(len(order))], rows.iloc[order]
    gaps = evidence.difference(results, best, ranked, measure)
    beaten = evidence.judged(results, best, ranked, measure, gaps) < 0
    with np.errstate(all="ignore"):
        margins = 1 - np.abs(1 + gaps.value / values[order])
    left_out = [label for label, judged in zip(labels, trusted) if not judged]
    return Ranking(ranked, [labels[k] for k in order], list(margins), list(beaten), left_out)


def at_the_focus(results: Results, focus: Focus) -> Iterator[str]:
    """In bias and MSE, among the estimators of each estimand."""
    if focus.over_x:
        return
    for rivals in _rivals(focus.cells):
        if _same_estimates(rivals, "mse"):
            alike = f"{names(series_names(rivals))} have the same bias and MSE."
            yield opening(focus.named_place(), alike, series_names(rivals))
            continue
        for measure in "bias", "mse":
            ranking = rank(results, rivals, series_names(rivals), measure)
            if len(ranking.names) < 2:
                continue
            sentences = [opening(focus.named_place(), _verdict(ranking, measure), ranking.names)]
            if ranking.beaten[-1]:
                explain = _why_less_bias if measure == "bias" else _why_less_mse
                sentences.append(explain(results, ranking))
            yield " ".join(filter(None, [*sentences, _elsewhere(results, ranking, measure)]))


def over_all_x(results: Results, focus: Focus) -> Iterator[str]:
    """In MISE, with each fixed fit at its best h, and then what choosing h costs."""
    if focus.curves.empty or (not focus.over_x and results.summary.x_rule.nunique() <= 3):
        return
    curves, place = best_curves(results, focus.curves), focus.named_place("h_rule", "x_rule")
    for rivals in _rival_curves(curves):
        # Several selectors are ranked among themselves, and then set against the one fixed fit.
        # The oracle wins by its definition, so it is left out of their contest too.
        chosen = rivals.h_rule.isin(results.chosen_rules) & (rivals.h_rule != "oracle")
        fixed = ~rivals.h_rule.isin(results.chosen_rules)
        contest = rivals[chosen] if chosen.sum() > 1 and fixed.sum() <= 1 else rivals
        ranking = rank(results, contest, series_names(contest), "mise")
        if len(ranking.names) > 1 and not _same_estimates(contest, "mise"):
            several = focus.curves[~focus.curves.h_rule.isin(results.chosen_rules)].estimator
            is_tuned = contest.estimator.isin(several[several.duplicated()]).any()
            tuned = ", with each fixed h at its best" if is_tuned else ""
            tuned += (
                ", among the rules that choose h from the data"
                if len(contest) < len(rivals)
                else ""
            )
            scope = f"Over all x{' at ' + at(place) if place else ''}{tuned}"
            elsewhere = _elsewhere(results, ranking, "mise")
            yield f"{scope}, {_verdict(ranking, 'mise')} {elsewhere}".strip()
    if cost := _cost_of_choosing(curves):
        yield cost


def in_further_measures(results: Results, focus: Focus) -> Iterator[str]:
    """Those that a study asked for, if they are sizes of the error."""
    curves = best_curves(results, focus.curves) if len(focus.curves) else focus.curves
    for groups, place in (
        (_rival_curves(curves), focus.named_place("h_rule", "x_rule")),
        (_rivals(focus.cells), focus.named_place()),
    ):
        for rivals in groups:
            for measure in further_measures(list(rivals)):
                signed = measure.startswith(("mean_", "error_q", "median_bias", *_NO_ERRORS))
                ranking = rank(results, rivals, series_names(rivals), measure)
                if not signed and (rivals[measure].dropna() >= 0).all() and any(ranking.beaten):
                    yield opening(place, _verdict(ranking, measure), ranking.names)


def across_the_sweep(results: Results, focus: Focus) -> Iterator[str]:
    """How the error of the best estimator moves with each swept key, the others held."""
    measure = "mise" if focus.over_x else "mse"
    frame = results.integrated if focus.over_x else results.summary
    here = best_curves(results, focus.curves) if focus.over_x else focus.cells
    best = here.iloc[np.argmin(np.nan_to_num(sharpest(here, measure).value, nan=np.inf))]
    keys = [k for k in (*results.factors, "estimator", "n", "h_rule", "x_rule") if k in frame]
    for factor in results.factors[:2]:
        others = [key for key in keys if key != factor]
        rows = frame[(frame[others] == best[others]).all(axis=1)]
        ranking = rank(results, rows, [at({factor: level}) for level in rows[factor]], measure)
        if len(ranking.names) < 2:
            continue
        subject = f"The {measure_name(measure)} of {best.estimator}"
        if ranking.beaten[-1]:
            low, high = (_value(ranking.row(k), measure) for k in (0, -1))
            yield f"{subject} runs from {low} ({ranking.names[0]}) to {high} ({ranking.names[-1]})."
        else:
            yield f"{subject} shows no clear change with {factor}."


def chosen_across_the_sweep(results: Results, focus: Focus) -> Iterator[str]:
    """How a selector's mean h moves with the first swept key, the others held."""
    summary, keys = results.summary, [*results.factors[1:], "estimator", "n", "h_rule", "x_rule"]
    chosen = focus.cells[focus.cells.h_sd.notna()][:1] if results.factors else summary[:0]
    for _, cell in chosen.iterrows():
        rows = summary[(summary[keys] == cell[keys]).all(axis=1)].dropna(subset="h_sd")
        ends = rows.sort_values("h").iloc[[-1, 0]]
        fits = ends.replications - ends.failures
        gap = Estimate(-np.diff(ends.h), np.sqrt(np.sum(ends.h_sd**2 / fits)))
        if fits.min() >= LEAST_TO_JUDGE and evidence.is_clear(gap)[0]:
            high, low = (
                f"{level_text(h, 3)} ({at({results.factors[0]: level})})"
                for h, level in zip(ends.h, ends[results.factors[0]])
            )
            yield f"The mean h of {cell.estimator} runs from {high} down to {low}."


def _rivals(cells: pd.DataFrame) -> list[pd.DataFrame]:
    """The groups of rows that estimate the same thing."""
    return [rows for _, rows in cells.groupby(["derivative", "truth"], sort=False) if len(rows) > 1]


def _rival_curves(curves: pd.DataFrame) -> list[pd.DataFrame]:
    """Curves are rivals if they are paired with one another, and so have the same truth."""
    if curves.empty:
        return []
    family = curves.baseline.where(curves.baseline != "", curves.estimator)
    return [rows for _, rows in curves.groupby([family, "x_range"], sort=False) if len(rows) > 1]


def _same_estimates(rivals: pd.DataFrame, measure: str) -> bool:
    """As when one fit has two kinds of interval."""
    return bool(np.allclose(rivals[measure], rivals[measure].iloc[0], rtol=1e-12, atol=0))


def _value(row: pd.DataFrame, measure: str) -> str:
    return plus_minus(*(float(part[0]) for part in sharpest(row, measure)))


def _verdict(ranking: Ranking, measure: str) -> str:
    what, (best, *others) = measure_name(measure), ranking.names
    if not any(ranking.beaten):
        return f"no difference in {what} between {names(ranking.names)} stands clear of the noise."
    losers = np.flatnonzero(ranking.beaten)[[0, -1]]
    if len(others) == 1:
        if measure == "bias" and not evidence.is_clear(sharpest(ranking.row(0), measure))[0]:
            theirs = _value(ranking.row(1), measure)
            return f"{best} has no clear bias, and {others[0]} has a bias of {theirs}."
        apart = 1 - np.abs(np.divide(*sharpest(ranking.rows, measure).value))
        how = ", by their paired difference" if abs(apart - ranking.margins[1]) > 0.01 else ""
        return f"{best} has {percent(ranking.margins[1])} less {what} than {others[0]}{how}."
    margins = listed(f"{percent(ranking.margins[k])} less than {ranking.names[k]}" for k in losers)
    # A row that ranks below a beaten one is too noisy to judge, and is no leader.
    leaders = ranking.names[: losers[0]]
    unclear = [name for name, beaten in zip(ranking.names, ranking.beaten) if not beaten]
    aside = [*unclear[len(leaders) :], *ranking.left_out]
    least = f"the least {what}" + (f" ({names(aside)} aside)" if aside else "")
    if len(leaders) == 1:
        return f"{best} has {least}: {margins}."
    return f"{names(leaders)} have {least}, with no clear gap; {best} has {margins}."


def _why_less_bias(results: Results, ranking: Ranking) -> str:
    """The largest part of the gap between the best and the worst, if theory gives that gap."""
    best, worst = ranking.rows.iloc[0], ranking.rows.iloc[-1]
    gap = evidence.difference(results, ranking.row(-1), ranking.row(0), "bias").value[0]
    share = (worst[_THEORY] - best[_THEORY]).astype(float) / gap
    whole = share.bias_population if np.isnan(share.bias_finite) else share.bias_finite
    if not abs(whole - 1) <= 0.25 or np.isnan(share.bias_leading):
        return ""
    higher_orders, step = share.bias_population - share.bias_leading, whole - share.bias_population
    if max(higher_orders, step) > share.bias_leading:
        cause = "higher orders in h" if higher_orders > step else "the finite sample"
        return f"The leading terms miss this gap, which comes from {cause}."

    text = f"The leading terms are {simple(best.bias_leading)} against {simple(worst.bias_leading)}"
    if best.bias_order > worst.bias_order:
        text += f", of order {power('h', best.bias_order)} against {power('h', worst.bias_order)}"
    if share[list(_TERMS)].isna().any():
        return f"{text}."
    column = share[list(_TERMS)].idxmax()
    (term, meaning), size = _TERMS[column], simple(worst[column] - best[column])
    if best[column] == 0:
        return f"{text}. The gap comes from {ranking.names[-1]}'s {term} of {size}, {meaning}."
    return f"{text}. The gap comes from their {term}s, {meaning}."


def _why_less_mse(results: Results, ranking: Ranking) -> str:
    best, worst = ranking.row(0), ranking.row(-1)
    parts = {"squared bias": "bias", "variance": "variance"}
    signs = {k: evidence.verdicts(results, best, worst, m)[0] for k, m in parts.items()}
    gains, losses = ([k for k, sign in signs.items() if sign == s] for s in (-1, 1))
    lead = "It gains" if len(ranking.names) == 2 else f"Against {ranking.names[-1]} it gains"
    if len(gains) == 2:
        variance, mse = (
            sharpest(worst, m).value[0] - sharpest(best, m).value[0] for m in ("variance", "mse")
        )
        return f"{lead} in squared bias ({1 - variance / mse:.0%} of the gain) and in variance."
    if gains:
        return f"{lead} in {gains[0]}{f', and loses in {losses[0]}' if losses else ''}."
    return ""


def _elsewhere(results: Results, ranking: Ranking, measure: str) -> str:
    """How the best and the worst compare in every setting that they share."""
    frame = results.summary if "x_rule" in ranking.rows else results.integrated
    sides = []
    for row in ranking.rows.iloc[0], ranking.rows.iloc[-1]:
        own = frame[frame.estimator == row.estimator]
        fixed = ~own.h_rule.isin(results.chosen_rules)
        sides.append(own[own.h_rule == row.h_rule if row.h_rule in results.chosen_rules else fixed])
    keys = [key for key in (*results.factors, "n", "x_rule") if key in frame]
    if any(side.duplicated(keys).any() for side in sides):
        if not all(side.duplicated(keys).any() for side in sides) or measure == "mise":
            return ""
        keys.append("h_rule")
    both = sides[0][keys].reset_index().merge(sides[1][keys].reset_index(), on=keys)
    if len(both) < 2:
        return ""
    first, second = frame.loc[both.index_x], frame.loc[both.index_y]
    signs = evidence.verdicts(results, first, second, measure)
    parts = [
        f"{name} has less in {out_of(won.sum(), len(both), 'setting')}"
        + whereabouts(both[won], both, results.factors)
        for name, won in ((ranking.names[0], signs < 0), (ranking.names[-1], signs > 0))
        if won.any()
    ]
    return f"Overall, {', and '.join(parts)}." if parts else ""


def _cost_of_choosing(curves: pd.DataFrame) -> str:
    """Each chosen h against the best fixed one."""
    rows = curves[evidence.trusted(curves, "mise_relative")]
    excess = Estimate(rows.mise_relative.to_numpy() - 1, rows.mise_relative_mcse.to_numpy())
    clear = evidence.is_clear(excess, 1e-9)
    clear &= ~rows["flags"].str.contains(flags.HEAVY_TAILS).to_numpy(bool)
    labels = np.array(series_names(curves))[curves.index.get_indexer(rows.index)]
    parts = []
    for word, side in ("higher", clear & (excess.value > 0)), ("lower", clear & (excess.value < 0)):
        order = sorted(np.flatnonzero(side), key=lambda k: abs(excess.value[k]))
        ends = [
            f"{percent(abs(excess.value[k]))} ({labels[k]})" for k in order[:1] + order[1:][-1:]
        ]
        if ends:
            parts.append(f"{word} by {' to '.join(ends)}")
    if not parts:
        return ""
    fixed = rows.best_fixed_h_rule[clear].unique()
    which = f", {level_text(fixed[0], 3)}" if len(fixed) == 1 else ""
    return f"Against the best fixed h{which}, choosing h makes the MISE {', and '.join(parts)}."
