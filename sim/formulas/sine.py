"""The sine and cosine of whole samples. numpy takes them one value at a time, ten times slower."""

import math
from functools import partial

import numpy as np

from estimators.compiled import compiled
from estimators.types import Floats

_HALF_PI = 1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21
"""pi/2 as a sum of three parts. The first two have 33 bits, so whole multiples are exact."""
_LARGEST = 1e6
_SERIES = np.array([(-1) ** (k // 2) / math.factorial(k) for k in range(18)])


# Without fused operations, a value does not depend on where in the array it stands.
@partial(compiled, fastmath=False)
def turned_sine(x: Floats, quarter_turns: int) -> Floats:
    """Return sin(x + quarter_turns pi/2), to two units in the last place.

    With k the whole number nearest to x / (pi/2), the remainder r = x - k pi/2 is found by taking
    off one part of pi/2 at a time. The result is then plus or minus the Taylor series of sin r or
    cos r.

    References
    ----------
    Cody, W. J. and Waite, W. (1980). Software Manual for the Elementary Functions. Prentice-Hall.
    """
    values = np.empty(len(x))
    for i in range(len(x)):
        turns = np.rint((x[i] if abs(x[i]) < _LARGEST else 0.0) * (2 / math.pi))
        r = x[i] - turns * _HALF_PI[0] - turns * _HALF_PI[1] - turns * _HALF_PI[2]
        odd = even = 0.0
        for k in range(16, 0, -2):
            odd, even = (odd + _SERIES[k + 1]) * (r * r), (even + _SERIES[k]) * (r * r)
        quadrant = np.int32(turns) + quarter_turns
        value = 1 + even if quadrant & 1 else r + r * odd
        values[i] = -value if quadrant & 2 else value
    for i in range(len(x)):
        if not abs(x[i]) < _LARGEST:
            values[i] = np.cos(x[i]) if quarter_turns else np.sin(x[i])
    return values
