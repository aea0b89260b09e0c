"""What a figure draws, read back from its artists."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sim

H = np.array([0.05, 0.1, 0.2])


@pytest.fixture(scope="module")
def tilt():
    return sim.run("density_tilt", n=1000, h=H, replications=500)


def drawn(figure, style):
    """The (x, y) of the first panel's lines in a style, one for each estimator."""
    return [line.get_xydata().T for line in figure.axes[0].lines if line.get_linestyle() == style]


@pytest.mark.parametrize("measure", ["bias", "variance", "mse"])
def test_points_and_their_95_per_cent_bars(tilt, measure):
    figure, rows = tilt.plot(measure), tilt.summary
    value, margin = rows[measure], 1.96 * rows[f"{measure}_mcse"]
    assert_allclose(np.hstack(drawn(figure, "None")), [rows.h, value])
    bars = np.concatenate([lines.get_segments() for lines in figure.axes[0].collections])
    assert_allclose(bars[:, :, 0].T, [rows.h, rows.h])
    assert_allclose(bars[:, :, 1].T, [value - margin, value + margin])


def test_theory_lines_along_h(tilt):
    (h, constant), (_, linear) = drawn(tilt.plot("bias"), "--")
    assert len(h) > 20
    assert_allclose(h[[0, -1]], H[[0, -1]])
    assert_allclose([constant, linear], [5 / 9 * h**2, h**2 / 3])
    h, population = drawn(tilt.plot("bias"), "-")[1]
    assert_allclose(population, h**2 / 3 - 16 * h**4 / (405 - 60 * h**2))
    assert_allclose(drawn(tilt.plot("mse"), "--")[1][1], h**4 / 9 + 0.01 / (2 * 1000 * h))


def test_theory_lines_along_x():
    results = sim.run(regression="cubic", x=[0.2, 0.4, 0.6, 0.8], replications=2)
    x, leading = drawn(results.plot("bias", x="x"), "--")[1]
    assert len(x) > 20
    assert_allclose(leading, 0.1**2 / 5 * 3 * x)


def test_the_scaled_bias_is_over_its_own_power_of_h(tilt):
    figure = tilt.plot("bias_scaled")
    assert_allclose(drawn(figure, "None")[1][1], tilt.summary.bias_refined[3:] / H**2)
    assert_allclose(drawn(figure, "--")[0][1], 5 / 9)
    at_the_end = sim.run(x=1, h=H, estimators="local_constant", replications=2)
    scaled = drawn(at_the_end.plot("bias_scaled"), "None")[0][1]
    assert_allclose(scaled, at_the_end.summary.bias_refined / H)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_difference_is_the_first_less_the_second(tilt, sign):
    figure = tilt.plot("bias", difference=["local_constant", "local_linear"][::sign])
    constant, linear = tilt.summary.bias.to_numpy().reshape(2, 3)
    assert_allclose(drawn(figure, "None")[0][1], sign * (constant - linear))
    assert_allclose(drawn(figure, "--")[0][1], sign * 2 / 9 * H**2)


def test_the_optimal_h_is_marked(tilt):
    marks = [x[0] for x, _ in drawn(tilt.plot("mse"), ":")]
    assert_allclose(marks, (0.01 / 2000 / 4 / np.array([5 / 9, 1 / 3]) ** 2) ** 0.2)


def test_the_failure_rate():
    results = sim.run(n=10, h=[0.05, 0.1], estimators="local_linear", replications=200)
    figure, rate = results.plot("failure_rate"), results.summary.failures / 200
    assert_allclose(np.hstack(drawn(figure, "None"))[1], rate)
    bars = np.array(figure.axes[0].collections[0].get_segments())[:, :, 1]
    assert_allclose(np.ptp(bars, axis=1), 2 * 1.96 * np.sqrt(rate * (1 - rate) / 199))


def test_the_rmse_has_its_theory(tilt):
    h, leading = drawn(tilt.plot("rmse"), "--")[1]
    assert_allclose(leading, np.sqrt(h**4 / 9 + 0.01 / (2 * 1000 * h)))


def test_a_heatmap_puts_each_value_under_its_labels():
    results = sim.run(n=[100, 400], h=H, estimators="local_linear", replications=20)
    ax = results.plot("mse", kind="heatmap", x="h", by="n").axes[0]
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["100", "400"]
    assert_allclose(ax.collections[0].get_array(), results.summary.mse.to_numpy().reshape(2, 3))


def test_a_label_that_names_nothing_is_refused(tilt):
    with pytest.raises(sim.StudyError, match="did you mean local_linear"):
        tilt.plot("bias", labels={"local_linar": "LL"})
