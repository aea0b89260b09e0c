"""Exact local polynomial regression: fits, derivatives, bandwidth selectors and intervals."""

from estimators import numba_import  # noqa: F401
from estimators.bandwidths.selection import select_bandwidth
from estimators.bandwidths.tuning import Bandwidth
from estimators.fit import LocalFit, local_polynomial
from estimators.inference.intervals import Interval
from estimators.jump import LocalJump, local_jump
from estimators.kernels import KERNELS

__all__ = [
    "KERNELS",
    "Bandwidth",
    "Interval",
    "LocalFit",
    "LocalJump",
    "local_jump",
    "local_polynomial",
    "select_bandwidth",
]
