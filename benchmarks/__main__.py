"""Time smoothsim beside its peers, check that their answers agree, and print Markdown tables.

python -m benchmarks [workloads] [precision] [other] [scaling]
"""

import platform
import sys
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import sim
from benchmarks import peers
from benchmarks.timing import command, peak_megabytes, per_replication, python, seconds
from estimators import local_polynomial, select_bandwidth

BANDWIDTHS = np.geomspace(0.02, 0.4, 12)
# (shape, n, replications timed, then must and goal for the compact kernels and for the Gaussian)
WORKLOADS = [
    ("point", 1000, 300_000, (3, 8), (2, 8)),
    ("point", 100_000, 3000, (3, 15), (2, 6)),
    ("curve", 1000, 40_000, (10, 30), (3, 10)),
    ("curve", 10_000, 16_000, (6, 15), (3, 10)),
]
RNG = np.random.Generator(np.random.SFC64(1))


def table(*titles):
    print(f"\n| {' | '.join(titles)} |\n|{'---|' * len(titles)}")


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def verdict(ratio, must, goal):
    met = "goal" if ratio >= goal else "must" if ratio >= must else "**neither**"
    return f"{ratio:.3g}x", f"{must:g} / {goal:g}", met


def agree(what, ours, theirs, tolerance):
    if not (gap := np.max(np.abs(ours - theirs))) <= tolerance:
        sys.exit(f"{what}: the answers differ by {gap:.3g}, past {tolerance:g}")


def workload_settings(kernel, shape, n):
    h = BANDWIDTHS / (2.2 if kernel == "gaussian" else 1)
    points = np.array([0.5]) if shape == "point" else np.linspace(0, 1, 101).round(2)
    return {"kernel": kernel, "n": n, "h": h, "x": points}


def as_arguments(settings):
    return [
        "+experiment=density_tilt",
        *(f"{k}={np.array(v).tolist()}" for k, v in settings.items()),
    ]


def check_workload(settings):
    """One replication of the study against the peers' fits of that very sample."""
    kernel, _, h, points = settings.values()
    x, y = sim.run("density_tilt", **settings, replications=1).sample(0)
    ours = sim.replay(0, "density_tilt", **settings).estimate.to_numpy().reshape(2, len(h), -1)
    agree("NumPy", ours, peers.numpy_fits(x[None], y[None], points, h, kernel)[:, 0], 1e-8)
    if kernel == "gaussian" and len(points) > 1:
        # KernSmooth bins, so it agrees only as closely as its grid is fine.
        agree("KernSmooth", ours, peers.kernsmooth_fits(x, y, h, 2001)[..., ::20], 2e-3)


def numpy_seconds(kernel, n, h, points):
    """For one replication, in batches of the best size."""
    fits = partial(peers.numpy_fits, points=points, bandwidths=h, kernel=kernel)
    sizes = (256, 1024) if n <= 100 else (4, 8, 16, 32, 64) if n <= 1000 else (1,)
    with np.errstate(all="ignore"):
        return min(
            seconds(lambda shape=(rows, n): fits(*peers.draw(RNG, shape)), 3) / rows
            for rows in sizes
        )


def precision():
    """The time to a given Monte Carlo error: the plain ratio, times the cut in variance."""
    table("Study", "Estimator", "Measure", "Plain ratio", "Cut", "Ratio", "Must / goal", "Met")
    for n, h, count in (1000, 0.1, 600_000), (50, 0.1, 3_000_000):
        settings = {"kernel": "uniform", "n": n, "h": np.array([h]), "x": np.array([0.5])}
        (ours,) = per_replication([*as_arguments(settings), "n_jobs=1"], count=count)
        plain = numpy_seconds(*settings.values()) / ours
        for cell in sim.run("density_tilt", **settings, replications=10**6).summary.itertuples():
            for measure, targets in ("bias", (3000, 20_000)), ("mse", (100, 5000)):
                errors = (getattr(cell, f"{measure}{kind}_mcse") for kind in ("", "_refined"))
                cut = np.divide(*errors) ** 2
                judged = verdict(plain * cut, *targets)
                shown = judged if n == 1000 else (judged[0], "", "")
                row(
                    f"n = {n:,}, h = {h}",
                    cell.estimator,
                    measure,
                    f"{plain:.3g}x",
                    f"{cut:,.1f}",
                    *shown,
                )


def workloads():
    table(
        "Kernel",
        "Workload",
        "smoothsim µs",
        "NumPy µs",
        "KernSmooth µs",
        "Ratio",
        "Must / goal",
        "Met",
    )
    for kernel in ("uniform", "epanechnikov", "gaussian"):
        for shape, n, count, compact, gaussian in WORKLOADS:
            settings = workload_settings(kernel, shape, n)
            check_workload(settings)
            numpy = numpy_seconds(kernel, n, settings["h"], settings["x"])
            binned = seconds(
                lambda n=n: peers.kernsmooth_fits(*peers.draw(RNG, n), BANDWIDTHS / 2.2)
            )
            (ours,) = per_replication([*as_arguments(settings), "n_jobs=1"], count=count)
            times = (f"{1e6 * t:,.1f}" for t in (ours, numpy, binned))
            targets = gaussian if kernel == "gaussian" else compact
            row(
                kernel, f"{shape}, n = {n:,}", *times, *verdict(min(numpy, binned) / ours, *targets)
            )


def other():
    def compare(what, ours, peer, theirs, must, goal):
        row(
            what,
            f"{1e3 * ours:.3g}",
            peer,
            f"{1e3 * theirs:.3g}",
            *verdict(theirs / ours, must, goal),
        )

    def bump(n):
        x = RNG.random(n)
        return x, np.sin(2 * x - 1) + 2 * np.exp(-16 * (x - 0.5) ** 2) + RNG.standard_normal(n)

    table("Work", "smoothsim ms", "Peer", "Peer ms", "Ratio", "Must / goal", "Met")
    grid = np.geomspace(0.03, 0.5, 30)
    for n in 500, 5000:
        x, y = bump(n)
        gcv = select_bandwidth(x, y, "gcv", kernel="gaussian", candidates=grid / 2.2)
        theirs = np.interp(peers.fastlpr_gcv(x, y, grid / 2.2), gcv.candidates, gcv.scores)
        # fastlpr estimates the trace at random, so its choice need only be nearly as good.
        agree("fastlpr", gcv.scores.min(), theirs, 0.01)
        ours = seconds(partial(select_bandwidth, x, y, "cv", candidates=grid))
        theirs = seconds(partial(peers.fastlpr_gcv, x, y, grid / 2.2))
        compare(f"Leave-one-out CV, 30 h, n = {n:,}", ours, "fastlpr's GCV", theirs, 10, 40)

    x, y = bump(500)
    samples = [bump(500) for _ in range(20)]

    def each(select):
        return np.array([select(*sample) for sample in samples])

    ours = partial(each, lambda x, y: select_bandwidth(x, y, "plugin", kernel="gaussian").h)
    theirs = partial(each, peers.kernsmooth_plug_in)
    agree("dpill", np.median(ours() / theirs()), 1, 0.01)
    compare(
        "Plug-in bandwidth, n = 500", seconds(ours) / 20, "KernSmooth", seconds(theirs) / 20, 3, 10
    )

    points, h = np.linspace(0, 1, 5), np.array([0.347, 0.253, 0.175, 0.270, 0.491])
    interval = local_polynomial(x, y, points, h).interval("robust")
    agree(
        "nprobust", [interval.centre, interval.se], peers.nprobust_intervals(x, y, points, h), 1e-9
    )
    robust = ["+experiment=ccf2019", "estimators=[{degree:1,interval:robust}]", "n_jobs=1"]
    theirs = seconds(lambda: peers.nprobust_intervals(*bump(500), points, h))
    compare(
        "Robust intervals at 5 points, n = 500, a replication",
        per_replication(robust, count=40_000)[0],
        "nprobust",
        theirs,
        100,
        400,
    )

    points = np.linspace(0, 1, 101).round(2)
    loess = {"regression": "sine_bump", "kernel": "tricube", "estimators": "local_linear"}
    x, y = sim.run(**loess, replications=1).sample(0)
    ours = sim.replay(0, **loess, x=points, h={"neighbours": 0.3}).estimate
    agree("lowess", ours, peers.lowess_fit(x, y, points, 0.3), 1e-9)
    study = [f"{k}={v}" for k, v in (loess | {"x": points.tolist(), "n_jobs": 1}).items()]
    compare(
        "Loess at 101 points, n = 500, a replication",
        per_replication([*study, "h={neighbours:0.3}"], count=10_000)[0],
        "statsmodels",
        seconds(lambda: peers.lowess_fit(*bump(500), points, 0.3)),
        8,
        30,
    )

    x, y = peers.draw(RNG, 10**6)
    fit = partial(local_polynomial, x, y, np.linspace(0, 1, 401))
    agree("KernSmooth", fit(0.02, kernel="gaussian").value, peers.kernsmooth_fit(x, y, 0.02), 2e-3)
    theirs = seconds(partial(peers.kernsmooth_fit, x, y, 0.02))
    compare(
        "One fit, n = 1,000,000, 401 points",
        seconds(partial(fit, 0.044)),
        "KernSmooth",
        theirs,
        0.33,
        1,
    )


def scaling():
    def report(what, a, b, unit, target):
        row(what, f"{a:.3g} {unit}", f"{b:.3g} {unit}", f"{a / b:.3g}", target)

    table("A against B", "A", "B", "A / B", "Must / goal")
    for shape, count in ("point", 600_000), ("curve", 80_000):
        study = as_arguments(workload_settings("epanechnikov", shape, 1000))
        pair = ([*study, f"n_jobs={k}"] for k in (1, 2))
        one, two = 1e6 * per_replication(*pair, count=count, repeat=5)
        report(f"One worker against two: {shape}, n = 1,000", one, two, "µs", "at least 1.7 / 1.95")

    curve = as_arguments({"n": 1000, "h": [0.05, 0.1, 0.2], "x": np.linspace(0, 1, 101).round(2)})
    pair = (
        [*curve, "kernel=epanechnikov", f"estimators=[{{degree:1{more}}}]", "n_jobs=1"]
        for more in (",interval:robust", "")
    )
    robust, fits = 1e6 * per_replication(*pair, count=60_000)
    report(
        "Robust intervals against the fits alone: 101 points, 3 h, n = 1,000",
        robust,
        fits,
        "µs",
        "at most 8 / 4",
    )

    imports = "import hydra, joblib, matplotlib.pyplot, numba, numpy, pandas, rich, scipy, sympy"
    floor = min(python("-c", imports)[0] for _ in range(5))
    warm = command("+experiment=density_tilt")
    report(
        "Warm density_tilt with figures against importing the dependencies",
        warm,
        floor,
        "s",
        "at most 4 / 2",
    )

    small = ["+experiment=density_tilt", "n=200", "h=[0.1,0.2]", "replications=1000"]
    for figures in "true", "false":
        job = [*small, f"figures={figures}"]
        sweep = command("-m", *job, "design.params.tilt=range(0,2,0.02)", repeat=2)
        report(
            f"A sweep of 100 jobs against one, figures={figures}",
            sweep,
            command(*job),
            "s",
            "at most 10",
        )

    study = ["+experiment=density_tilt", "n=250", "figures=false"]
    many, few = (peak_megabytes(*study, f"replications={r}") for r in ("1e7", "1e5"))
    report("Peak memory at 10 million replications against 100,000", many, few, "MB", "at most 1.1")


if __name__ == "__main__":
    sections = {"workloads": workloads, "precision": precision, "other": other, "scaling": scaling}
    print(f"{platform.system()} {platform.machine()}, Python {platform.python_version()}")
    with threadpool_limits(1):
        for name in sys.argv[1:] or sections:
            sections[name]()
