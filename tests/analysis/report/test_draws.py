"""The figures of single replications, and lines with bands, against the estimates themselves."""

import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sim
from analysis.report.figures.charts import read_chart
from analysis.report.figures.drawing import draw

COUNT = 300
STUDY = {
    "regression": "sine",
    "estimators": [
        {"name": "fixed", "degree": 1, "h": 0.2, "interval": "conventional"},
        {"name": "chosen", "degree": 1, "h": "rule_of_thumb"},
    ],
    "n": [60, 120],
    "x": [0.2, 0.5, 0.6],
    "integration_weight": "1 + x",
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """The folder holds a longer run than the summary covers."""
    options = {"output": tmp_path_factory.mktemp("run"), "keep_estimates": True, "figures": False}
    sim.run(**STUDY, **options, replications=600, n_jobs=1)
    sim.run(**STUDY, **options, replications=COUNT, n_jobs=1)
    return sim.load(options["output"])


@pytest.fixture(scope="module")
def estimates(results):
    frame = pd.read_parquet(f"{results.kept.path[0]}/estimates.parquet")
    return frame[frame.replication < COUNT]


def drawn(results, **options):
    return draw(results, read_chart(options))


@pytest.mark.parametrize("y", ["error", "ise", "h"])
def test_boxes_hold_the_quantiles_of_the_replications(results, estimates, y):
    where = {"x": 0.2} if y == "error" else {}
    drawing = drawn(results, kind="box", y=y, x="n", where=where)
    assert len(drawing.data) == (2 if y == "h" else 4)
    medians = [lines.get_segments() for lines in drawing.figure.axes[0].collections[2::3]]
    for box, (median,) in zip(drawing.data.itertuples(), medians, strict=True):
        own = estimates[(estimates.estimator == box.estimator) & (estimates.n == box.n)]
        errors = (own.estimate - own.truth).to_numpy().reshape(COUNT, 3)
        x = np.array(STUDY["x"])
        ise = np.trapezoid(errors**2 * (1 + x), x)
        values = {"error": errors[:, 0], "ise": ise, "h": own.h[::3]}[y]
        expected = np.nanquantile(values, [0.05, 0.25, 0.5, 0.75, 0.95])
        assert_allclose([box.q5, box.q25, box.q50, box.q75, box.q95], expected, rtol=1e-9)
        assert median[0, 1] == box.q50


def test_a_zip_plot_ranks_the_intervals_by_z(results, estimates):
    data = drawn(results, kind="zip", where={"n": 120, "x": 0.5}).data
    own = estimates.query("estimator == 'fixed' and n == 120 and x == 0.5")
    z = ((own.estimate - own.truth) / own.se).abs()
    assert data.replication.tolist() == own.replication[z.sort_values().index].tolist()
    covers = (data.lower <= own.truth.iloc[0]) & (own.truth.iloc[0] <= data.upper)
    assert 0 < covers.mean() == pytest.approx(data.value.iloc[0])
    assert covers.is_monotonic_decreasing


def test_a_band_is_the_monte_carlo_interval(results):
    where = {"n": 60, "estimator": "fixed"}
    figure = results.plot("bias", kind="lines", x="x", where=where, style={"font.size": 14})
    rows = results.summary.query("n == 60 and estimator == 'fixed'")
    band = figure.axes[0].collections[0].get_paths()[0].vertices
    for row in rows.itertuples():
        ends = band[band[:, 0] == row.x, 1]
        assert_allclose(
            [ends.min(), ends.max()], row.bias + np.array([-1.96, 1.96]) * row.bias_mcse
        )
    assert figure.axes[0].xaxis.label.get_fontsize() == 14


def test_estimates_that_are_absent_or_incomplete_are_named(results, tmp_path):
    with pytest.raises(sim.StudyError, match="keep_estimates"):
        sim.run(replications=5).plot(kind="box")
    copy = shutil.copytree(results.kept.path[0], tmp_path / "copy")
    sorted((copy / "estimates.parquet").iterdir())[1].unlink()
    with pytest.raises(sim.StudyError, match="is damaged"):
        sim.load(copy).plot("ise", kind="box")


def test_each_job_of_a_sweep_has_its_own_box(smoothsim):
    arguments = ["noise.sd=0.1,1", "h=0.1,0.3", "estimators=local_linear", "replications=50"]
    smoothsim("-m", *arguments, "keep_estimates=true", "figures=false", "output=out")
    results = sim.load("out")
    data = drawn(results, kind="box", x="h").data
    assert_allclose(data.value, results.summary.bias, rtol=1e-9)
