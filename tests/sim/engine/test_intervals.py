"""Coverage, length and the standard error's own measures."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sim
from analysis.report.tables.latex import to_latex
from analysis.report.tables.standard import standard_tables
from estimators import local_polynomial

SMALL = {"n": 100, "h": 0.2, "replications": 200, "n_jobs": 1}


@pytest.mark.slow
def test_full_coverage_so_far_does_not_pass_for_precision():
    estimators = [{"degree": 1, "interval": "robust", "level": 0.99}]
    precise = {"precision": {"coverage": 0.002}, "replications": 10**5, "n_jobs": 1}
    row = sim.run(estimators=estimators, n=20_000, **precise).summary.iloc[0]
    adjusted = (row.coverage * row.replications + 2) / (row.replications + 4)
    assert np.sqrt(adjusted * (1 - adjusted) / (row.replications + 4)) < 0.002
    assert 0 < row.coverage_mcse < 0.002
    assert row.replications < 10**4


def test_precision_waits_for_a_hundred_values_that_exist():
    def rare(x, y, at, h):
        return at * (1 if x[0] < 0.1 else np.nan)

    row = sim.run(estimators=[rare], **SMALL | {"replications": 10**4}, precision=1).summary.iloc[0]
    assert 100 <= row.replications - row.failures < 150


@pytest.mark.parametrize("residuals", ["hc0", "hc3"])
@pytest.mark.parametrize("derivative", [0, 1])
def test_an_exact_fit_is_covered(residuals, derivative):
    fit = {"degree": 1, "derivative": derivative, "residuals": residuals}
    estimators = [fit | {"name": kind, "interval": kind} for kind in ("conventional", "robust")]
    rows = sim.run(regression="linear", noise={"sd": 0}, estimators=estimators, **SMALL).summary
    assert rows.coverage.tolist() == [1, 1]
    assert rows["flags"].tolist() == ["", ""]


def test_a_near_miss_is_a_miss():
    def close(x, y, at, h):
        return {"value": at**2 + 1e-9, "se": 0 * at}

    row = sim.run(estimators=[close], **SMALL).summary.iloc[0]
    assert row.coverage == 0
    assert row.coverage_mcse == pytest.approx(np.sqrt(2 * 202 / 204**3))


def test_an_infinite_interval_exists_and_covers():
    def cautious(x, y, at, h):
        half = np.inf if x[0] < 0.3 else 0.1
        return {"value": at, "lower": at - half, "upper": at + half}

    results = sim.run(estimators=[cautious], **SMALL)
    row = results.summary.iloc[0]
    assert row.coverage == pytest.approx(
        np.mean([results.sample(r).x[0] < 0.3 for r in range(200)])
    )
    assert (row.intervals, row.length, row["flags"]) == (200, np.inf, "infinite intervals")
    assert r"\infty" in to_latex(standard_tables(results)["intervals"], "intervals")
    assert "inf" in repr(results)
    results.plot("length").render("png")


def test_a_missing_interval_is_left_out_and_flagged():
    results = sim.run(
        estimators=[lambda x, y, at, h: {"value": at, "se": [np.nan if x[0] < 0.3 else 1]}], **SMALL
    )
    row, exist = results.summary.iloc[0], sum(results.sample(r).x[0] >= 0.3 for r in range(200))
    assert (row.intervals, row.failures, row["flags"]) == (exist, 0, "missing intervals")


def test_kept_and_replayed_intervals_are_those_of_their_sample(tmp_path):
    settings = SMALL | {
        "estimators": [{"degree": 1, "interval": "robust"}],
        "regression": "1e9 + x",
    }
    results = sim.run(**settings, keep_estimates=True, output=tmp_path, figures=False)
    expected = local_polynomial(*results.sample(7), 0.5, 0.2).interval("robust")
    assert abs(expected.centre[0] - 1e9 - 0.5) < 0.2
    for row in (
        pd.read_parquet(tmp_path / "estimates.parquet").iloc[7],
        sim.replay(7, **settings).iloc[0],
    ):
        found = row[["se", "lower", "upper"]].astype(float)
        assert_allclose(
            found, np.ravel([expected.se, expected.lower, expected.upper]), rtol=0, atol=1e-6
        )


def test_one_end_alone_is_a_one_sided_interval():
    results = sim.run(estimators=[lambda x, y, at, h: {"value": at, "lower": at - 1}], **SMALL)
    assert results.summary[["coverage", "length"]].to_numpy().tolist() == [[1, np.inf]]


@pytest.mark.parametrize("returned", [{"se": [-1]}, {"lower": [1], "upper": [0]}])
def test_an_impossible_interval_is_refused(returned):
    with pytest.raises(sim.StudyError, match=r"negative se|lower end is above"):
        sim.run(estimators=[lambda x, y, at, h: {"value": at} | returned], **SMALL)


def exact_se(x, y, at, h, rng):
    se = rng.choice([0.2, 1], size=len(at))
    return {"value": 5 + se * rng.normal(size=len(at)), "se": se}


def test_an_exact_error_that_varies_has_a_ratio_of_one_within_its_honest_error():
    """Each of the 1,000 points is a study of its own."""
    x = {"start": 0, "stop": 1, "count": 1000}
    rows = sim.run(estimators=[exact_se], x=x, **SMALL | {"replications": 2000}).summary
    assert abs(rows.se_ratio.mean() - 1) < 4 * stats.sem(rows.se_ratio)
    least, most = stats.binom.interval(0.9999, 1000, 0.95)
    assert least <= np.sum(np.abs(rows.se_ratio - 1) < 1.96 * rows.se_ratio_mcse) <= most


@pytest.mark.parametrize("kind", ["conventional", "robust"])
def test_every_interval_column_from_the_samples_themselves(kind):
    fit = {"degree": 1, "interval": kind, "level": 0.8, "residuals": "hc1"}
    results = sim.run(estimators=[fit], regression="sine", x=0.48, **SMALL)
    row, z = results.summary.iloc[0], stats.norm.ppf(0.9)
    fits = [local_polynomial(*results.sample(r), 0.48, 0.2) for r in range(200)]
    found = [fit.interval(kind, residuals="hc1") for fit in fits]
    centre, se = np.hstack([[one.centre, one.se] for one in found])
    covered, d = np.abs(centre - row.truth) <= z * se, (centre - centre.mean()) ** 2
    ratio = np.sqrt(np.mean(se**2)) / centre.std(ddof=1)
    expected = {
        "level": 0.8,
        "coverage": covered.mean(),
        "coverage_mcse": stats.sem(covered),
        "length": 2 * z * se.mean(),
        "length_mcse": 2 * z * stats.sem(se),
        "mean_se": se.mean(),
        "se_ratio": ratio,
        "se_ratio_mcse": ratio / 2 * stats.sem(se**2 / np.mean(se**2) - d / centre.var(ddof=1)),
    }
    assert_allclose(row[list(expected)].astype(float), list(expected.values()), rtol=1e-8)


def test_the_level_applies_to_a_users_standard_error():
    rows = sim.run(estimators=[{"_target_": exact_se, "level": 0.5}], **SMALL).summary
    assert_allclose(rows.length, 2 * stats.norm.ppf(0.75) * rows.mean_se)
