"""Choose who makes a fit: the compiled sums where they claim it, and otherwise the plain fit.

The choice depends on the input alone. With NUMBA_DISABLE_JIT=1 the sums claim nothing.
"""

from collections.abc import Callable

from estimators import fast
from estimators.estimands import TermFits
from estimators.fits import plain
from estimators.kernels import Kernel
from estimators.sample import Sample, Samples
from estimators.types import Floats, Integers

ROUTES: dict[str, Callable[[Samples, TermFits], Floats]] = {
    "plain": plain.coefficients,
    **fast.ROUTES,
}


def coefficients(samples: Samples, fits: TermFits) -> Floats:
    """Return the coefficients in u, of shape (samples, points, k), without the samples' offset.

    They are NaN where the fit does not exist, or h is NaN.
    """
    route = fast.quickest_route(samples, fits) if fast.claims(samples) else "plain"
    return ROUTES[route](samples, fits)


def in_sample_fits(
    sample: Sample, scored: Integers, kernel: Kernel, degree: int
) -> fast.CompiledInSampleFits | plain.InSampleFits:
    """Prepare the fits at the scored rows of a sorted sample, for any h."""
    route = fast.CompiledInSampleFits if fast.claims(sample) else plain.InSampleFits
    return route(sample, scored, kernel, degree)
