"""Built-in fits at bandwidths that differ from sample to sample."""

import numpy as np

from analysis.theory.model import Smoother
from estimators.compiled import Floats
from estimators.fast.routes import fit_points, suits_plain_sums
from estimators.fast.row_sums import plain_fits
from estimators.inference.intervals import in_units_of_y
from estimators.kernels import window_table
from estimators.sample import Data


def estimates(data: Data, smoother: Smoother, x: Floats, h: Floats) -> Floats:
    """The sorted data have a sample in each row, and h has one or one for each x in each row."""
    kernel, degree, v, sides = smoother.kernel, smoother.degree, smoother.derivative, smoother.sides
    if suits_plain_sums(data.x.shape[1], len(x), kernel):
        return _by_plain_sums(data, smoother, x, h)
    bare = data._replace(level=0.0)
    b = np.array(
        [
            [fit_points(bare.sample(r), x, h[r], kernel, degree, side)[:, v] for side in sides]
            for r in range(len(h))
        ]
    ).reshape(len(h), -1)
    return in_units_of_y(b, b, h, v, sides, data.level)[0]


def _by_plain_sums(data: Data, smoother: Smoother, x: Floats, h: Floats) -> Floats:
    kernel, v, sides = smoother.kernel, smoother.derivative, smoother.sides
    b = plain_fits(data, window_table(kernel.shape, x, h, sides), kernel, smoother.degree)[:, :, v]
    return in_units_of_y(b, b, h, v, sides, data.level)[0]


def at_each_h(data: Data, smoother: Smoother, x: Floats, h: Floats) -> Floats:
    """The estimates of one sample, with a row for each h."""
    if suits_plain_sums(data.x.shape[1], len(x), smoother.kernel):
        each = _by_plain_sums(data, smoother, np.tile(x, len(h)), np.repeat(h, len(x))[None])
        return each.reshape(len(h), len(x))
    return np.concatenate([estimates(data, smoother, x, one) for one in h[:, None, None]])
