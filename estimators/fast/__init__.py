"""Compiled sums, which give the plain fit's answers many times sooner.

The names below are the only way in, but for `quads` and `locator`, which the sampler shares.
docs/architecture.md says which route serves which case.
"""

import numba

from estimators.fast.box_fits import BoxMoments, Solved
from estimators.fast.boxes import Windows, nearby
from estimators.fast.cross_products import COLLINEAR, JointFits, joint_fits
from estimators.fast.direct import Polynomial, dot, fit_polynomial
from estimators.fast.given_x import ControlTerms, VariancesGivenX
from estimators.fast.in_sample import CompiledInSampleFits, InSampleErrors
from estimators.fast.least_score import CompiledCriterion, Span, search
from estimators.fast.minimax_search import least_worst_mse
from estimators.fast.near_rows import rows_within
from estimators.fast.planned_fits import PlannedErrors, PlannedFits, Readout
from estimators.fast.routes import ROUTES, quickest_route
from estimators.fast.sandwich import GroupTotals, Plans, Sandwich, TermEstimates
from estimators.fast.scores import LEAST_ROOM
from estimators.fast.worst_bias import worst_bias, worst_biases
from estimators.kernels import BOTH
from estimators.sample import TREATED, Sample, Samples, is_on_a_line

__all__ = [
    "COLLINEAR",
    "LEAST_ROOM",
    "ROUTES",
    "BoxMoments",
    "CompiledCriterion",
    "CompiledInSampleFits",
    "ControlTerms",
    "GroupTotals",
    "InSampleErrors",
    "JointFits",
    "PlannedErrors",
    "PlannedFits",
    "Plans",
    "Polynomial",
    "Readout",
    "Sandwich",
    "Solved",
    "Span",
    "TermEstimates",
    "VariancesGivenX",
    "Windows",
    "boxes_claim",
    "claims",
    "dot",
    "fit_polynomial",
    "joint_fits",
    "least_worst_mse",
    "nearby",
    "quickest_route",
    "rows_within",
    "search",
    "worst_bias",
    "worst_biases",
]


def claims(data: Sample | Samples) -> bool:
    """Return whether the compiled routes for one regressor serve these data."""
    return is_on_a_line(data) and not numba.config.DISABLE_JIT


def boxes_claim(data: Sample | Samples, side: int = BOTH) -> bool:
    """Return whether the compiled route for several regressors serves one side of these data."""
    knows_side = side == BOTH or TREATED in data.columns
    return knows_side and not is_on_a_line(data) and not numba.config.DISABLE_JIT
