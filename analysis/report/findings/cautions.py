"""What each flag means in this study, and what else limits its findings."""

from collections.abc import Iterator

import pandas as pd

from analysis.report.findings.wording import names, out_of, percent, whereabouts
from analysis.report.models import data_cautions, limits_of_theory
from analysis.results import flags
from analysis.results.frames import Results
from analysis.results.monte_carlo import LEAST_TO_JUDGE


def cautions(results: Results) -> Iterator[str]:
    summary, curves = results.summary, results.integrated
    if summary.replications.min() < LEAST_TO_JUDGE:
        yield f"Under {LEAST_TO_JUDGE} replications are too few to bear out any finding."
    for flag, mark in flags.MARKS.items():
        rows, noun = summary, "cell"
        if len(curves) and not summary["flags"].str.contains(flag).any():
            rows, noun = curves.assign(flags=curves.own_flags), "integral"
        if len(flagged := rows[rows["flags"].str.contains(flag)]):
            whose = rows[rows.estimator.isin(flagged.estimator)]
            where = whereabouts(flagged, whose, results.factors)
            of = "" if len(whose) == len(rows) else f" of {names(flagged.estimator)}"
            meaning = mark.meaning.format(share=_largest_share(flagged, flag))
            yield f"In {out_of(len(flagged), len(whose), noun)}{of}{where}, {meaning}."
    yield from data_cautions(results)
    yield from limits_of_theory(results)


def _largest_share(rows: pd.DataFrame, flag: str) -> str:
    """Of the samples in which the flag's cause was met."""
    fits = rows.replications - rows.failures
    if flag == flags.INTERVAL_FAILURES:
        return percent((1 - rows.intervals / fits).max())
    if flag == flags.AT_LIMIT:
        return percent((rows[["edge_hits", "capped"]].max(axis=1) / fits).max())
    return percent((rows.failures / rows.replications).max())
