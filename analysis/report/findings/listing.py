"""All the findings of a study, the most important first."""

from typing import NamedTuple

from analysis.report.findings import agreement, comparisons
from analysis.report.findings.cautions import cautions
from analysis.report.findings.focus import focus_of
from analysis.results.frames import Results

_KINDS = (
    agreement.published,
    agreement.bands,
    agreement.rejections,
    agreement.coverage,
    agreement.rates,
    comparisons.at_the_focus,
    agreement.unbiased,
    comparisons.over_all_x,
    comparisons.chosen_across_the_sweep,
    comparisons.across_the_sweep,
    agreement.finite_sample,
    agreement.leading_term,
    agreement.best_bandwidth,
    comparisons.in_further_measures,
)


class Findings(NamedTuple):
    claims: list[str]
    cautions: list[str]


def findings_of(results: Results) -> Findings:
    focus = focus_of(results)
    # A study that is summed up by its integrals leads with them, and not with one of its x.
    leading = (
        (*_KINDS[: _KINDS.index(agreement.rates)], comparisons.over_all_x) if focus.over_x else ()
    )
    kinds = dict.fromkeys([*leading, *_KINDS])
    claims = [text for kind in kinds for text in kind(results, focus)]
    return Findings(claims, list(cautions(results)))
