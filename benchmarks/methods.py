"""Selectors, intervals and single fits, each against the package that is known for it."""

from functools import partial

import numpy as np

import sim
from benchmarks import peers
from benchmarks.peers import RNG
from benchmarks.printing import agree, figure, ratio, row, table
from benchmarks.timing import per_replication, seconds
from estimators import local_jump, local_polynomial, select_bandwidth

FIVE_POINTS = np.linspace(0, 1, 5)


def against_peers():
    table("Work", "smoothsim ms", "Peer", "Peer ms", "Ratio")
    for part in cross_validation, plug_in, intervals, jumps, treatments, loess, one_large_fit:
        part()


def compare(what, ours, peer, theirs):
    row(what, figure(1e3 * ours), peer, figure(1e3 * theirs), ratio(theirs, ours))


def bump(n):
    x = RNG.random(n)
    return x, np.sin(2 * x - 1) + 2 * np.exp(-16 * (x - 0.5) ** 2) + RNG.standard_normal(n)


def with_ties(draw):
    """Fresh samples of several sizes, as drawn and with x rounded.

    The steps are powers of 2, since nprobust lets rounding decide between equal distances.
    """
    for n in 200, 500, 1500:
        x, *others = draw(n)
        for own in x, np.round(1024 * x) / 1024, np.round(64 * x) / 64:
            yield own, *others


def in_a_study(experiment, estimator):
    study = [f"+experiment={experiment}", f"estimators=[{{degree:1,{estimator}}}]", "n_jobs=1"]
    return per_replication(study)[0]


def cross_validation():
    grid = np.geomspace(0.03, 0.5, 30)
    for n in 500, 5000:
        x, y = bump(n)
        gcv = select_bandwidth(x, y, "gcv", kernel="gaussian", candidates=grid / 2.2)
        theirs = np.interp(peers.fastlpr_gcv(x, y, grid / 2.2), gcv.candidates, gcv.scores)
        # fastlpr estimates the trace at random, so its choice need only be nearly as good.
        agree("fastlpr", gcv.scores.min(), theirs, 0.01)
        ours = seconds(partial(select_bandwidth, x, y, "cv", candidates=grid))
        theirs = seconds(partial(peers.fastlpr_gcv, x, y, grid / 2.2))
        compare(f"Leave-one-out CV, 30 h, n = {n:,}", ours, "fastlpr's GCV", theirs)


def plug_in():
    samples = [bump(500) for _ in range(20)]

    def each(select):
        return np.array([select(*sample) for sample in samples])

    ours = partial(each, lambda x, y: select_bandwidth(x, y, "plugin", kernel="gaussian").h)
    theirs = partial(each, peers.kernsmooth_plug_in)
    agree("dpill", np.median(ours() / theirs()), 1, 0.01)
    compare("`plugin`", seconds(ours) / 20, "KernSmooth", seconds(theirs) / 20)


def intervals():
    h = np.array([0.347, 0.253, 0.175, 0.270, 0.491])
    for x, y in with_ties(bump):
        found = local_polynomial(x, y, FIVE_POINTS, h).interval("robust")
        theirs = peers.nprobust_intervals(x, y, FIVE_POINTS, h)
        agree("nprobust", [found.centre, found.se], theirs, 1e-8)
        choice = select_bandwidth(x, y, "mse_dpi", at=FIVE_POINTS)
        found = local_polynomial(x, y, FIVE_POINTS, choice.h).interval("robust", b=choice.b)
        theirs = peers.nprobust_plug_in(x, y, FIVE_POINTS)
        agree("nprobust's mse-dpi", [choice.h, choice.b, found.centre, found.se], theirs, 1e-6)

    theirs = seconds(lambda: peers.nprobust_intervals(*bump(500), FIVE_POINTS, h))
    ours = in_a_study("ccf2019", "interval:robust")
    compare("Robust intervals at 5 points, a replication", ours, "nprobust", theirs)
    theirs = seconds(lambda: peers.nprobust_plug_in(*bump(500), FIVE_POINTS))
    ours = in_a_study("ccf2019", "h:mse_dpi,interval:robust,b:b")
    compare("The same with `mse_dpi`, a replication", ours, "nprobust", theirs)


def jumps():
    def draw(n):
        x = 2 * RNG.beta(2, 4, n) - 1
        return x, np.sin(2 * x) + 0.04 * (x >= 0) + 0.13 * RNG.standard_normal(n)

    for x, y in with_ties(draw):
        choice = select_bandwidth(x, y, "mserd", at=0, kernel="triangular")
        found = local_jump(x, y, 0, choice.h, kernel="triangular").interval("robust", b=choice.b)
        ours = [choice.h, choice.b, *found.centre, *found.se]
        agree("rdrobust", ours, peers.rdrobust_jump(x, y), 1e-6)

    theirs = seconds(lambda: peers.rdrobust_jump(*draw(500)))
    ours = in_a_study("cct2014", "h:mserd,interval:robust")
    compare("A jump, `mserd` and `robust`, a replication", ours, "rdrobust", theirs)
    two_sides = seconds(lambda: peers.rdrobust_jump(*draw(500), bwselect="msetwo"))
    ours = in_a_study("cct2014", "h:msetwo,interval:robust")
    compare("The same with `msetwo`", ours, "rdrobust", two_sides)
    ours = in_a_study("cct2014", "h:minimax,interval:bias_aware,smoothness:14")
    what = "A jump, `minimax` and `bias_aware`, a replication"
    compare(what, ours, "rdrobust, with `mserd`", theirs)


def fuzzy_sample(n, k=4):
    """x, y, a treatment and k covariates."""
    x, z = 2 * RNG.beta(2, 4, n) - 1, 0.13 * RNG.standard_normal((n, k))
    t = 1.0 * (RNG.random(n) < np.where(x < 0, 0.2, 0.8))
    return x, np.sin(2 * x) + t + z @ (1 / np.arange(1, k + 1)) + 0.13 * RNG.normal(size=n), t, z


def fuzzy_calls(x, y, treatment, covariates, method="mserd"):
    how = {"at": 0, "kernel": "triangular", "treatment": treatment, "covariates": covariates}
    choice = select_bandwidth(x, y, method, **how)
    found = local_jump(x, y, h=choice.h, **how).interval("robust", b=choice.b)
    h, b = (one["left"] if method == "msetwo" else one for one in (choice.h, choice.b))
    return [h, b, *found.centre, *found.se]


def treatments():
    for x, y, t, z in with_ties(fuzzy_sample):
        for fuzzy, covs, method in (t, None, "mserd"), (None, z, "msetwo"), (t, z, "mserd"):
            theirs = peers.rdrobust_jump(x, y, fuzzy=fuzzy, covs=covs, bwselect=method)
            agree("rdrobust", fuzzy_calls(x, y, fuzzy, covs, method), theirs, 1e-6)

    treatment_study("A treatment, with its Anderson-Rubin set", 500, True, 0)
    treatment_study("One covariate", 1000, False, 1)
    treatment_study("A treatment and 4 covariates", 1000, True, 4)
    x, y, t, z = fuzzy_sample(1000)
    ours = seconds(partial(fuzzy_calls, x, y, t, z))
    theirs = seconds(partial(peers.rdrobust_jump, x, y, fuzzy=t, covs=z))
    compare("The same, as library calls", ours, "rdrobust", theirs)
    treatment_study("50 covariates", 2000, False, 50)


def treatment_study(what, n, treated, k):
    """Time a replication with `mserd` and a robust interval. rdrobust need not draw its sample."""
    estimator = "degree:1,h:mserd,interval:robust" + ",anderson_rubin:true" * (k == 0)
    m = "sin(2*x)" + "+t" * treated + "+sum(z/j)" * bool(k)
    study = ["+experiment=cct2014", f"estimators=[{{{estimator}}}]", f"n={n}", "n_jobs=1"]
    study += [f"regression={{formula:'{m}'}}"]
    study += ["variables.t.probability='where(x<0,0.2,0.8)'", "treatment=t"] * treated
    study += [f"variables.z={{count:{k},sd:0.13}}", "covariates=z"] * bool(k)
    x, y, t, z = fuzzy_sample(n, k)
    peer = partial(peers.rdrobust_jump, x, y, fuzzy=t if treated else None, covs=z if k else None)
    ours, theirs = per_replication(study, peers=[partial(seconds, peer, repeat=1)])
    compare(f"{what}, n = {n:,}, a replication", ours, "rdrobust", theirs)


def loess():
    points = np.linspace(0, 1, 101).round(2)
    settings = {"regression": "sine_bump", "kernel": "tricube", "estimators": "local_linear"}
    x, y = sim.run(**settings, replications=1).sample(0)
    ours = sim.replay(0, **settings, x=points, h={"neighbours": 0.3}).estimate
    agree("lowess", ours, peers.lowess_fit(x, y, points, 0.3), 1e-9)
    study = [f"{k}={v}" for k, v in (settings | {"x": points.tolist(), "n_jobs": 1}).items()]
    (ours,) = per_replication([*study, "h={neighbours:0.3}"])
    theirs = seconds(lambda: peers.lowess_fit(*bump(500), points, 0.3))
    compare("Loess at 101 points, a replication", ours, "statsmodels", theirs)


def one_large_fit():
    x, y = peers.draw(RNG, 10**6)
    fit = partial(local_polynomial, x, y, np.linspace(0, 1, 401))
    agree("KernSmooth", fit(0.02, kernel="gaussian").value, peers.kernsmooth_fit(x, y, 0.02), 2e-3)
    calls = partial(fit, 0.044), partial(peers.kernsmooth_fit, x, y, 0.02)
    ours, theirs = np.min([[seconds(call) for call in calls] for _ in range(4)], axis=0)
    compare("One fit, n = 1,000,000, 401 points", ours, "KernSmooth", theirs)
