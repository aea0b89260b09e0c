"""The same work done by other tools, each in its fastest form."""

import contextlib
import io
import warnings

import numpy as np
import r2py_kernsmooth as kernsmooth
from statsmodels.nonparametric.smoothers_lowess import lowess

with contextlib.redirect_stdout(io.StringIO()):
    import fastlpr
    import nprobust
    import rdrobust

RNG = np.random.Generator(np.random.SFC64(1))


def draw(rng, shape):
    """Samples from the model of density_tilt, by its inverse CDF."""
    x = np.sqrt(1 + 3 * rng.random(shape)) - 1
    return x, x * x + 0.1 * rng.standard_normal(shape)


def numpy_fits(x, y, points, bandwidths, kernel):
    """Local constant and local linear fits of a batch of samples: (2, samples, h, points).

    All five sums of all bandwidths come from one matrix product, on blocks that fit the cache.
    """
    sums = np.zeros((len(points), len(x), len(bandwidths), 5))
    scale = -1 / bandwidths[:, None] ** 2
    for start in range(0, x.shape[1], 4096):
        block = slice(start, start + 4096)
        columns = np.ones((len(x), 5, x[:, block].shape[1]))
        columns[:, 3] = y[:, block]
        weights = np.empty((len(x), len(bandwidths), columns.shape[2]))
        for k, point in enumerate(points):
            d = np.subtract(x[:, block], point, out=columns[:, 1])
            square = np.square(d, out=columns[:, 2])[:, None]
            np.multiply(d, y[:, block], out=columns[:, 4])
            if kernel == "uniform":
                np.less_equal(square, bandwidths[:, None] ** 2, out=weights)
            elif kernel == "gaussian":
                np.exp(np.multiply(square, scale / 2, out=weights), out=weights)
            else:
                np.subtract(bandwidths[:, None] ** 2, square, out=weights)
                np.maximum(weights, 0, out=weights)
            sums[k] += weights @ columns.transpose(0, 2, 1)
    S0, S1, S2, T0, T1 = sums.transpose(3, 1, 2, 0)
    return np.array([T0 / S0, (S2 * T0 - S1 * T1) / (S0 * S2 - S1**2)])


def kernsmooth_fits(x, y, bandwidths, grid_size=101):
    """The same on a grid over [0, 1], with the Gaussian kernel, binning the sample only once."""
    binned = kernsmooth.rlbin(x, y, np.linspace(0, 1, grid_size), truncate=True)
    options = {"binned": True, "range_x": (0, 1), "gridsize": grid_size}
    counts = binned["xcounts"], binned["ycounts"]
    return np.array(
        [
            [kernsmooth.locpoly(*counts, degree=p, bandwidth=h, **options)["y"] for h in bandwidths]
            for p in (0, 1)
        ]
    )


def kernsmooth_fit(x, y, h):
    return kernsmooth.locpoly(x, y, degree=1, bandwidth=h, gridsize=401, range_x=(0, 1))["y"]


def kernsmooth_plug_in(x, y):
    return float(kernsmooth.dpill(x, y))


def fastlpr_gcv(x, y, bandwidths):
    """It standardises x, so its bandwidths are in standard deviations."""
    options = {"order": 1, "dstd": 0}
    found = fastlpr.cv_fastlpr(x[:, None], y, (bandwidths / x.std())[:, None], options)
    return float(np.ravel(found.h)[0] * x.std())


def lowess_fit(x, y, points, share):
    return lowess(y, x, frac=share, it=0, xvals=points, missing="none")


def nprobust_intervals(x, y, points, h):
    """The bias-corrected estimates and their standard errors."""
    found = nprobust.lprobust(y, x, eval=points, h=h, b=h, bwcheck=None, masspoints="off")
    return found.Estimate[["tau.bc", "se.rb"]].to_numpy().T


def nprobust_plug_in(x, y, points):
    """h, b, the bias-corrected estimates and their standard errors. rho=0 keeps the chosen b."""
    found = nprobust.lprobust(y, x, eval=points, bwselect="mse-dpi", rho=0, masspoints="off")
    return found.Estimate[["h", "b", "tau.bc", "se.rb"]].to_numpy().T


def rdrobust_jump(x, y, **options):
    """The same for a jump at 0."""
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        found = rdrobust.rdrobust(y, x, **options)
    return [*found.bws.left, found.coef.Coeff["Robust"], found.se["Std. Err."]["Robust"]]
