"""Every finding of many small studies, checked against the result files by separate code."""

import itertools
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.stats import norm

import sim
from analysis.report import power
from analysis.report.findings import comparisons, evidence, intervals
from analysis.report.findings.listing import findings_of
from sim.cli import main

pytestmark = pytest.mark.slow

OWN = """\
import numpy as np

def window_mean(x, y, at, h, fails=0.0):
    estimate = np.array([y[np.argsort(abs(x - one))[:int(2 * h * len(x))]].mean() for one in at])
    return estimate + (np.nan if x[0] < fails else 0)
"""
TEXT = dict.fromkeys(["h_rule", "x_rule", "baseline_h_rule", "best_fixed_h_rule"], str)
FITS = {
    "constant": {"degree": 0},
    "linear": {"degree": 1},
    "quadratic": {"degree": 2},
    "left": {"degree": 0, "side": "left"},
    "right": {"degree": 0, "side": "right"},
    "slope": {"degree": 1, "derivative": 1},
    "jump": {"degree": 1, "estimand": "jump"},
    "thumb": {"degree": 1, "h": "rule_of_thumb"},
    "nearest": {"degree": 1, "h": {"neighbours": 0.3}},
    "sound": {"_target_": "user_fits.window_mean"},
    "frail": {"_target_": "user_fits.window_mean", "params": {"fails": 0.1}},
}
INTERVALS = {
    "conventional": {"degree": 1, "interval": "conventional"},
    "robust": {"degree": 1, "interval": "robust"},
    "narrow": {"degree": 1, "interval": "robust", "h": 0.12},
    "ninety": {"degree": 1, "interval": "robust", "level": 0.9},
}
SWEEPS = ["noise.sd=0.1,0.3", "seed=1,2", "regression=linear,sine", "null_value=0,1"]
STUDIES = 10
OPPOSITE_BIASES = {
    "estimators": [{"name": side} | FITS[side] for side in ("left", "right")],
    "regression": "linear",
    "replications": 200,
}
WEAK_FIRST_STAGE = {
    "variables": {
        "t": {"probability": "where(x < 0.5, 0.3, 0.7)", "correlation": {"noise": 0.3}},
        "z": {"sd": 1, "correlation": {"noise": 0.9}},
    },
    "regression": "t + x^2",
    "estimand": "jump",
    "estimators": [
        {"name": name, "degree": 1, "interval": "robust"} | own
        for name, own in {
            "ratio": {"treatment": "t"},
            "adjusted": {"treatment": "t", "covariates": "z"},
            "set": {"treatment": "t", "anderson_rubin": True},
            "sharp": {},
        }.items()
    ],
    "x": 0.5,
    "h": [0.1, 0.35, 0.5],
    "null_value": 0,
    "simultaneous": False,
    "replications": 600,
}
POWERS = {
    "regression": {"formula": "x^3 + jump*(x >= 0.5)", "params": {"jump": 0}},
    "estimand": "jump",
    "estimators": [{"name": name} | fit for name, fit in INTERVALS.items()],
    "n": [150, 400, 1000],
    "x": 0.5,
    "h": 0.2,
    "null_value": 0,
    "simultaneous": False,
    "replications": 300,
}


PARTIALS = {
    "across": {"degree": 1, "derivative": [1, 0]},
    "up": {"degree": 1, "derivative": [0, 1]},
    "up_quadratic": {"degree": 2, "derivative": [0, 1]},
}
SEVERAL = {"dimension": 2, "n": 400, "noise": {"sd": 0.3}, "simultaneous": False}
BORDER = SEVERAL | {
    "estimand": "jump",
    "treated": [[0.5, 1], [0.4, 1]],
    "regression": "x1*x2 + treated*(1 + x2)",
    "estimators": [{"name": k} | (FITS | INTERVALS)[k] for k in ("constant", *INTERVALS)[:3]],
    "x": [[0.5, 0.4], [0.5, 0.7], [0.8, 0.4]],
    "h": [0.3, {"per_axis": [0.4, 0.3]}],
    "null_value": 0,
    "replications": 200,
}
DIMENSIONS = SEVERAL | {
    "estimators": [{"name": name} | FITS[name] for name in ("constant", "linear")],
    "design": "tilt",
    "n": [400, 1600],
    "h": "0.9*n**(-1/6)",
    "replications": 300,
}


def drawn_in_several(seed):
    """Draw a study in which m is symmetric, so that other points and partials share a truth."""
    rng = np.random.default_rng(seed)
    fits = {name: FITS[name] for name in ("constant", "linear")} | (PARTIALS if seed % 2 else {})
    widths = [0.2, 0.3, 0.45]
    shapes = [[[h, 1.5 * h] for h in widths], [[0.2, 0.45], [0.3, 0.3], [0.45, 0.2], [0.45, 0.45]]]
    study = SEVERAL | {
        "regression": str(rng.choice(["sum(x^2)", "sin(3*x1)*sin(3*x2)"])),
        "design": {"name": str(rng.choice(["uniform", "tilt"])), "correlation": 0.3 * (seed == 2)},
        "estimators": [{"name": name} | fit for name, fit in fits.items()],
        "h": [{"per_axis": h} for h in shapes[seed // 2 % 2]],
        "x": [[0.5, 0.5], [0.3, 0.6], [0.6, 0.3]] if seed % 2 else {"per_axis": [[0.3, 0.6]] * 2},
        "replications": 150,
    }
    return study, []


def drawn_study(seed):
    rng = np.random.default_rng(seed)

    def one_of(*options):
        return options[rng.integers(len(options))]

    fits = {str(name): FITS[name] for name in rng.choice(list(FITS), 4, replace=False)}
    study = {
        "regression": one_of("sine", "x - 0.5", "quadratic"),
        "design": {"name": one_of("uniform", "tilt"), "sampling": one_of(*["random"] * 4, "once")},
        "noise": one_of(*[{"sd": 0.3}] * 5, {"name": "student_t", "params": {"df": 4}}),
        "replications": one_of(110, 200, 300),
        **one_of(
            {"n": 200, "h": [0.1, 0.2, 0.3]},
            {"n": 60, "h": [0.05, 0.2, 0.3]},
            {"n": [150, 600], "h": "0.6*n**(-1/5)"},
        ),
        "x": one_of(0.5, [0.25, 0.5], [0.2, 0.4, 0.6, 0.8], [0.2, 0.4, 0.6, 0.8]),
        "measures": one_of([], ["median_absolute_error"]),
    }
    if has_intervals := seed % 2:
        fits = dict(list(fits.items())[:1]) | INTERVALS
        study |= {"null_value": one_of(0, 1), "simultaneous": one_of(False, False, True)}
    study["estimators"] = [{"name": name} | fit for name, fit in fits.items()]
    return study, ["-m", one_of(*SWEEPS[: 3 + has_intervals])] if seed % 3 == 0 else []


class Files:
    """A run folder, read without smoothsim."""

    def __init__(self, folder, study, sweep):
        self.folder, self.study = folder, study
        self.swept = [text.partition("=")[0] for text in sweep[1:]]
        self.fits = {fit["name"]: fit for fit in study["estimators"]}
        self.frames = {path.stem: pd.read_csv(path, dtype=TEXT) for path in folder.glob("*.csv")}
        self._matching = cache(self._matching)

    def rows(self, name, cell, *without):
        keys = [*self.swept, "estimator", "n", "h_rule", "x_rule"]
        return self._matching(name, *((k, cell[k]) for k in keys if k in cell and k not in without))

    def _matching(self, name, *wanted):
        frame = self.frames[name]
        matches = [frame[key].to_numpy() == own for key, own in wanted if key in frame]
        return frame[np.all(matches, axis=0)] if matches else frame

    def row(self, cell):
        name = "rates" if "slope" in cell else "integrated" if "x_range" in cell else "summary"
        name = "differences" if "bias_difference" in cell else name
        rows = self.rows(name, cell)
        for key in {"rates": ["measure"], "differences": ["baseline_h_rule"]}.get(name, ()):
            rows = rows[rows[key] == cell[key]]
        ((_, row),) = rows.iterrows()
        return row

    def target(self, row):
        fit, cells = self.fits[row.estimator], self.rows("summary", row)
        return (
            fit.get("estimand"),
            fit.get("derivative"),
            fit.get("treatment"),
            cells.truth.round(9).tolist(),
            cells.filter(regex=r"^x\d?$").fillna(np.inf).to_numpy().tolist(),
        )

    def rivals(self, row):
        """Return the rows of the same setting and target, at any h."""
        rows = self.rows(
            "integrated" if "x_range" in row else "summary", row, "estimator", "h_rule"
        )
        return [other for _, other in rows.iterrows() if self.target(other) == self.target(row)]

    def gaps(self, a, b, measure):
        """Return every estimate of a - b that the files offer, each with a bound on its error."""
        (u, s), (v, t) = value(a, measure), value(b, measure)
        found, name = [(u - v, s + t)], "integrated" if "x_range" in a else "differences"
        if f"{measure}_difference" in self.frames[name]:
            own, other = (
                {
                    (pair.baseline, pair.baseline_h_rule): value(pair, f"{measure}_difference")
                    for _, pair in self.rows(name, row).query("pairs == replications").iterrows()
                }
                | {(row.estimator, row.h_rule): (0, 0)}
                for row in (a, b)
            )
            found += [
                (own[k][0] - other[k][0], own[k][1] + other[k][1]) for k in own.keys() & other
            ]
        return found

    def is_less(self, a, b, measure):
        (u, s), (v, t) = value(a, measure), value(b, measure)
        is_clear = any(abs(gap) > 4 * error for gap, error in self.gaps(a, b, measure))
        return abs(u) < abs(v) and is_clear and abs(u + v) > 4 * (s + t)

    def undercovers(self, row):
        cells = self.rows("summary", row, "x_rule" if self.is_band else "")
        level, count = (
            cells.level.iloc[0],
            row.replications - sum(row.replications - cells.intervals),
        )
        scored = self.rows("integrated", row).iloc[0] if self.is_band else row
        share, error = value(scored, "band_coverage" if self.is_band else "coverage")
        return share < level - 4 * max(error, np.sqrt(level * (1 - level) / count))

    @property
    def is_band(self):
        return self.study["simultaneous"] and "integrated" in self.frames


def value(row, measure):
    name = f"{measure}_refined" if pd.notna(row.get(f"{measure}_refined")) else measure
    return row[name], row.get(f"{name}_mcse", np.nan)


def base(number):
    return number.measure.removesuffix("_refined")


def is_sound(row, measure):
    is_heavy = "heavy" in str(row.get("own_flags", row["flags"])) and "median" not in measure
    is_whole = row.failures == 0 and not ("length" in measure and row.intervals < row.replications)
    return is_whole and row.replications >= 100 and not (is_heavy and measure != "h")


def check_lead(files, finding, text, leaders, beaten, margins, close, bounds, **others):
    measure, best = base(leaders[0]), files.row(leaders[0].cell)
    named = [files.row(number.cell) for number in (*leaders, *beaten, *close)]
    for row in named:
        assert is_sound(row, measure)
        assert files.target(row) == files.target(best)
        assert row.estimator in text
    for margin in margins:
        row = files.row(margin.against)
        assert files.is_less(best, row, measure)
        (u, s), (v, t) = value(best, measure), value(row, measure)
        assert margin.value == pytest.approx(1 - abs(u / v), abs=8 * (s + t) / abs(v) + 1e-9)
    for bound in bounds:
        assert is_bound(files, best, files.row(bound.against), measure, bound.value)
    # Every rival is named, if only as one that cannot be judged.
    rivals = files.rivals(best)
    if finding.kind == "shortest":
        rivals = [row for row in rivals if row.level == best.level and row.h_rule == best.h_rule]
        rivals = [row for row in rivals if not files.undercovers(row)]
        assert not any(map(files.undercovers, named))
    assert finding.note or all(row.estimator in text for row in rivals)
    if "the least" in text or "the shortest" in text:
        assert not close
        assert not finding.unjudged
    if overall := others.get("overall"):
        worst = files.row(beaten[-1].cell)
        for won, order in (overall[2], 1), (overall[3], -1):
            assert won.value == len(won.rows)
            for _, row in won.rows.iterrows():
                rules = [
                    row.h_rule if best.h_rule == worst.h_rule else r.h_rule for r in (best, worst)
                ]
                a, b = (
                    files.row({**row, "estimator": one.estimator, "h_rule": rule})
                    for one, rule in list(zip((best, worst), rules))[::order]
                )
                assert is_sound(a, measure) & is_sound(b, measure) & files.is_less(a, b, measure)


def is_bound(files, a, b, measure, bound):
    return any(
        abs(gap) + 4 * error <= bound * (1 + 1e-9) for gap, error in files.gaps(a, b, measure)
    )


def check_pairs(files, finding, text, values, bound=(), gap=()):
    for a, b in itertools.combinations(values, 2):
        measure, first, second = base(a), files.row(a.cell), files.row(b.cell)
        assert is_sound(first, measure) & is_sound(second, measure)
        assert files.target(first) == files.target(second)
        if finding.kind == "same":
            assert first[measure] == pytest.approx(second[measure], rel=1e-9)
        elif finding.kind == "differ":
            assert any(abs(d) > 4 * error for d, error in files.gaps(first, second, measure))
        else:
            d, error = min(files.gaps(first, second, measure), key=lambda found: found[1])
            assert abs(d) <= 4 * error + 1e-9 or d * (a.value - b.value) < 0
            assert is_bound(files, first, second, measure, bound[0].value)


def check_paired(files, finding, text, values, gap, pairs):
    row = files.row(gap[0].cell)
    assert 100 <= row.pairs == pairs[0].value
    assert "heavy" not in str(row["flags"])
    assert abs(gap[0].value) > 4 * gap[0].mcse
    assert values[0].cell["estimator"] == (row.estimator if gap[0].value < 0 else row.baseline)


def check_cost(files, finding, text, values, fixed, pairs):
    for row in (files.row(number.cell) for number in values):
        assert row.best_fixed_pairs >= max(100, row.replications / 2)
        assert "heavy" not in str(row["flags"])
        assert row.best_fixed_h_rule == fixed[0].cell["h_rule"]
    if "least" in text:
        tried = files.rows("integrated", fixed[0].cell, "h_rule")
        assert all(is_sound(row, "mise") for _, row in tried.iterrows())
        assert tried.h_rule[tried.mise.idxmin()] == fixed[0].cell["h_rule"]


def check_best_h(files, finding, text, tried, least, **theory):
    measure, best = base(least[0]), files.row(least[0].cell)
    rows = [row for row in files.rivals(best) if row.estimator == best.estimator]
    assert len(rows) == tried[0].value
    for row in rows:
        assert is_sound(row, measure)
        assert row.h_rule in [n.cell["h_rule"] for n in least] or files.is_less(best, row, measure)
    if "h2" in best and best.h1 != best.h2:
        assert f"({best.h1:.3g}, {best.h2:.3g})" in text
        # The optimum is for one ratio of the axes' h.
        assert "optimum" not in theory or np.ptp([row.h1 / row.h2 for row in rows]) < 1e-9


def check_no_best_h(files, finding, text, tried, lowest=()):
    rows = [files.row(row) for _, row in tried[0].rows.iterrows()]
    doubtful = [row.h_rule for row in rows if not is_sound(row, finding.note)]
    assert doubtful == [cell["h_rule"] for cell, _ in finding.unjudged]
    for number in lowest:
        assert number.value == pytest.approx(
            np.nanmin([value(row, finding.note)[0] for row in rows])
        )
        assert files.row(number.cell).failures == 0


def count_once(rows):
    """Count cells or curves, but not those that a sweep only repeats."""
    keys = ["estimator", "n", "h_rule", "x_rule", "mse", "mise", "length"]
    return len(rows.filter(keys).round(12).drop_duplicates())


def check_coverage(files, finding, text, worst, counts, predicted=()):
    assert (worst[0].measure == "band_coverage") == files.is_band
    judged = [files.row(row) for _, row in counts[-2].rows.iterrows()]
    short = [row for row in judged if files.undercovers(row)]
    assert len(short) == (counts[0].value if finding.kind == "undercovers" else 0)
    assert worst[0].value == pytest.approx(min(row[worst[0].measure] for row in short or judged))
    every = files.frames["integrated" if files.is_band else "summary"]
    every = every[every.estimator.isin([row.estimator for row in judged])]
    assert count_once(every.dropna(subset=worst[0].measure)) == len(judged) + counts[-1].value


def check_rejections(files, finding, text, values, sizes, truth, effect):
    for rate, size in zip(values, sizes, strict=True):
        row = files.row(rate.cell)
        assert size.value == pytest.approx(1 - row.coverage)
        null = row.get("null_value", files.study["null_value"])
        assert effect[0].value == pytest.approx(row.truth - null, abs=1e-12)
        assert f"{size.value:.1%}" in text
        assert ("power" in text) == (abs(row.truth - null) > 1e-12)


def check_crossings(files, finding, text, values, effects, sizes, ends):
    key = finding.note
    scale = np.sqrt if key == "n" else np.asarray
    for k, (number, effect, size) in enumerate(zip(values, effects, sizes, strict=True)):
        inner, outer = (files.row(end.cell) for end in ends[2 * k : 2 * k + 2])
        rows = files.rows("summary", inner, key).set_index(key).sort_index()
        lowest = rows.rejection_rate.idxmin()
        path = rows.rejection_rate.loc[min(lowest, outer[key]) : max(lowest, outer[key])]
        assert path.index[path >= 0.8].tolist() == [outer[key]]
        assert inner[key] in path.index
        assert abs(path.index.get_loc(inner[key]) - path.index.get_loc(outer[key])) == 1
        assert size.value == pytest.approx(1 - min(inner.coverage, outer.coverage))
        low, high = sorted([inner[key], outer[key]])
        assert f"= {low:g} and {high:g}; " in text
        assert f"size {size.value:.1%}" in text
        written = files.rows("power", inner, key).query("key == @key and key_low == @low")
        assert written.required.item() == pytest.approx(number.value, nan_ok=True)
        assert np.isnan(number.value) == (inner.rejection_rate == 0 or outer.rejection_rate == 1)
        if not np.isnan(number.value):
            z = norm.ppf([inner.rejection_rate, outer.rejection_rate])
            at = np.interp(norm.ppf(0.8), z, scale([inner[key], outer[key]]))
            assert scale(number.value) == pytest.approx(at)
            null = outer.get("null_value", files.study["null_value"])
            moved = {"n": 0, "null_value": -1}.get(key, 1) * (number.value - outer[key])
            assert effect.value == pytest.approx(outer.truth - null + moved)
    # Every test of that level and setting is named, if only as one that is left out.
    rivals = [row for row in files.rivals(outer) if row.level == outer.level]
    assert all(row.estimator in text for row in rivals)


def check_leading_term(files, finding, text, tried, near, leading):
    for bias, term in zip(near, leading, strict=True):
        assert is_sound(files.row(bias.cell), "bias")
        assert abs(bias.value - term.value) + 4 * bias.mcse < 0.1 * abs(bias.value)


def check_finite_sample(files, finding, text, typical, worst, counts):
    rows = [row for _, row in files.frames["summary"].iterrows() if is_sound(row, "mse")]
    misses = [abs(row.mse_finite / row.mse_refined - 1) for row in rows if row.mse_refined_mcse > 0]
    assert abs(worst[0].value) == pytest.approx(np.nanmax(misses))
    assert np.nanmin(misses) <= typical[0].value * (1 + 1e-9) <= np.nanmax(misses) * (1 + 1e-8)


def check_rates(files, finding, text, values, limits):
    for slope in values:
        cells = files.rows("summary", slope.cell)
        assert all(is_sound(row, "mse") for _, row in cells.iterrows())
        assert slope.value == pytest.approx(np.polyfit(np.log(cells.n), np.log(cells.mse), 1)[0])
    for limit in (limit for limit in limits if "dimension" in limit.cell):
        # With h of order n^(-1/6), the squared bias goes as h^4, and the variance as 1/(n h^d).
        assert limit.value == pytest.approx(max(-4 / 6, limit.cell["dimension"] / 6 - 1))


def check_change(files, finding, text, values, counts):
    a, b = values
    assert all(is_sound(files.row(number.cell), base(number)) for number in values)
    assert abs(a.value - b.value) > 4 * (a.mcse + b.mcse)
    point = "x1" if finding.note == "dimension" else "x_rule"
    assert all(a.cell.get(key) == b.cell.get(key) for key in ("estimator", "n", "h_rule", point))


def check_flag(files, finding, text, counts, share=()):
    rows = files.frames["integrated" if "x_range" in counts[0].rows else "summary"]
    rows = rows[rows.get("own_flags", rows["flags"]).fillna("").str.contains(finding.note)]
    assert counts[0].value == count_once(rows)
    if finding.note == "failures":
        assert share[0].value == pytest.approx((rows.failures / rows.replications).max())


CHECKS = {
    **dict.fromkeys(["less", "shortest"], check_lead),
    **dict.fromkeys(["same", "differ", "no_difference"], check_pairs),
    **dict.fromkeys(["undercovers", "covers"], check_coverage),
    **dict.fromkeys(["detectable", "sample_size"], check_crossings),
    "paired": check_paired,
    "cost_of_choosing": check_cost,
    "best_h": check_best_h,
    "no_best_h": check_no_best_h,
    "rejections": check_rejections,
    "leading_term": check_leading_term,
    "finite_sample": check_finite_sample,
    "rates": check_rates,
    "change": check_change,
    "flag": check_flag,
}


def check(files):
    """Check each record of a folder's findings, and return the records."""
    results = sim.load(files.folder)
    records, summary = findings_of(results).records, files.frames["summary"]
    for finding, text in zip(records, results.findings, strict=True):
        assert not {"nan", "None", "inf"} & set(text.replace("%", " ").split()), text
        for number in itertools.chain(*finding.roles.values()):
            if (
                number.rows.empty
                and number.cell
                and number.measure in (row := files.row(number.cell))
            ):
                assert number.value == pytest.approx(row[number.measure], nan_ok=True, rel=1e-12)
                if f"{number.measure}_mcse" in row:
                    assert number.mcse == pytest.approx(row[f"{number.measure}_mcse"], nan_ok=True)
        # A sentence about single cells names each of their settings that the study varies.
        for number, key in itertools.product(finding.subjects, [*files.swept, "n", "x_rule"]):
            is_implied = key == "x_rule" and "dimension" in files.swept
            if key in number.cell and summary[key].nunique() > 1 and not is_implied:
                assert f"{key.removesuffix('_rule').split('.params.')[-1]} = " in text
        if finding.kind != "remark":
            CHECKS[finding.kind](files, finding, text, **finding.roles)
    return records


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root, made = tmp_path_factory.mktemp("studies"), []
    (root / "user_fits.py").write_text(OWN)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        patch.syspath_prepend(root)
        for seed, (study, sweep) in enumerate(
            [
                *map(drawn_study, range(STUDIES)),
                *map(drawn_in_several, range(4)),
                (BORDER, []),
                (DIMENSIONS, ["-m", "dimension=1,2,3"]),
                (OPPOSITE_BIASES, []),
                (POWERS, ["-m", "regression.params.jump=-0.5,0,0.12,0.2,0.25"]),
                (WEAK_FIRST_STAGE, ["-m", "noise.sd=0.1,0.3"]),
            ]
        ):
            Path(f"s{seed}.yaml").write_text(yaml.safe_dump(study))
            controls = ["figures=false", "n_jobs=1", f"output=run{seed}"]
            assert main([*sweep, f"+experiment=s{seed}.yaml", *controls]) == 0
            made.append(Files(root / f"run{seed}", study, sweep))
    return made


@pytest.fixture(scope="module")
def checked(folders):
    return {files: check(files) for files in folders}


def test_every_record_is_true_and_is_in_the_file(checked):
    kinds = Counter()
    for files, records in checked.items():
        kinds.update(finding.kind for finding in records)
        numbers = [
            (index, finding.kind, number.measure, number.value, number.mcse)
            for index, finding in enumerate(records)
            for number in itertools.chain(*finding.roles.values())
        ]
        written = files.frames["findings"][["finding", "kind", "measure", "value", "mcse"]]
        expected = pd.DataFrame(numbers, columns=written.columns)
        pd.testing.assert_frame_equal(written, expected, check_dtype=False)
    assert kinds.keys() >= CHECKS.keys(), kinds


def test_ratios_with_heavy_tails_are_compared_by_medians(checked):
    (records,) = (checked[files] for files in checked if files.study is WEAK_FIRST_STAGE)
    found = {(f.kind, f.subjects[0].measure) for f in records if f.subjects}
    assert found >= {
        ("shortest", "median_length"),
        ("less", "median_absolute_error"),
        ("change", "median_absolute_error"),
    }
    best = [f.roles["least"][0] for f in records if f.kind == "best_h"]
    assert {n.measure for n in best if n.cell["estimator"] != "sharp"} == {"median_absolute_error"}


def test_several_regressors_have_findings_of_each_sort(checked):
    kinds = {f.kind for files in checked if "dimension" in files.study for f in checked[files]}
    assert kinds >= {"less", "best_h", "rates", "change", "rejections", "finite_sample", "flag"}


def everyone_competes(results, rows):
    return pd.Series(0, rows.index)


def nothing_is_in_the_way(rows, measure):
    return pd.Series("", rows.index)


@pytest.mark.parametrize(
    ("module", "name", "fault"),
    [
        (evidence, "CLEAR", 1),
        (comparisons, "contests", everyone_competes),
        (comparisons, "obstacles", nothing_is_in_the_way),
        (intervals, "is_band", lambda results, rows: pd.Series(False, rows.index)),
        (intervals, "_undercovers", lambda rows, measure: rows[measure] < 0),
    ],
)
def test_a_planted_fault_is_caught(folders, monkeypatch, module, name, fault):
    monkeypatch.setattr(module, name, fault)
    with pytest.raises(AssertionError):
        list(map(check, folders))


def test_a_crossing_that_is_not_interpolated_is_caught(folders, monkeypatch):
    (files,) = (files for files in folders if files.study is POWERS)
    monkeypatch.setattr(power, "_interpolated", lambda key, _, ends, *rest: (ends.mean(), 0, 1, 0))
    with pytest.raises(AssertionError):
        check(files)
