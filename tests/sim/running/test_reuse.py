"""A slow fit is made once, and never outlives anything that it depends on."""

import shutil
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sim
from sim.running import fit_store
from sim.running.reuse import CHECKED_SAMPLES as CHECKS

R = 300
MODULE = """\
import numpy as np

CALLS = 0

def note(what):
    with open("calls.txt", "a") as file:
        print(what, file=file)

def fit(x, y, at, h, shift=0):
    global CALLS
    CALLS += 1
    note(f"{len(x)},{h:g}")
    import counted_helper
    if x[0] > 0.98:
        raise ValueError("too far")
    rare = (x[1] > 0.97) * (shift + counted_helper.SHIFT + SHIFT)
    value = np.polyval(np.polyfit(x, y, 1), at) * h + rare + float(open("table.txt").read())
    return {"value": value, "se": np.abs(at - x[0])} | ({"rare": 1} if x[2] > 0.99 else {})

def select(x, y):
    note("select")
    return x.std() * (1 + SHIFT * (x[1] > 0.97))

def draw(n, rng):
    x = rng.random(n)
    return x, x + rng.normal(size=n) + SHIFT * (x[1] > 0.97)

SHIFT = 0
"""
OWN = "{_target_:counted.fit}"
BASE = {"estimators": f"[{OWN}]", "n": 20, "h": 0.3, "x": "[0.2,0.5]", "replications": R}


@pytest.fixture
def run(smoothsim, write, monkeypatch):
    """Run the command. Returns its folder, and the calls that it made by n and h."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write("counted.py", MODULE)
    write("counted_helper.py", "SHIFT = 0")
    write("table.txt", "0")

    def command(*more, base=BASE, status=0, **settings):
        for name in "counted", "counted_helper":
            sys.modules.pop(name, None)
        write("calls.txt", "")
        given = [f"{k}={v}" for k, v in ({"n_jobs": 1, "figures": False} | base | settings).items()]
        printed = smoothsim(*more, *given, status=status)
        if status:
            return printed.err
        return Path(printed.out.split()[-1]), Counter(Path("calls.txt").read_text().split())

    return command


def contents(folder):
    files = [path for path in folder.rglob("*.csv") if "earlier" not in path.parts]
    found = {path.relative_to(folder): path.read_bytes() for path in files}
    assert found
    return found


def assert_as_fresh(run, folder, *more, **settings):
    fresh, calls = run(*more, **settings | {"output": "fresh"})
    assert min(calls.values()) >= int(settings.get("replications", R))
    assert contents(folder) == contents(fresh)
    if (fresh / "config.yaml").exists():
        assert sim.load(folder).provenance["problems"] == sim.load(fresh).provenance["problems"]
    shutil.rmtree(fresh)


@pytest.mark.parametrize("output", [{}, {"output": "out"}], ids=["default", "output"])
@pytest.mark.parametrize(
    ("added", "new"),
    [
        ({"estimators": f"[local_linear,{OWN},{{degree:0,h:cv}}]"}, {}),
        ({"n": "[10,20]"}, {"10,0.3": R + CHECKS}),
        ({"h": "[0.1,0.3]"}, {"20,0.1": R + CHECKS}),
        ({"measures": "[mae,median_ise]"}, {}),
        ({"replications": 700}, {"20,0.3": 400 + CHECKS}),
        ({"replications": 40}, {}),
        ({"keep_estimates": True}, {}),
    ],
    ids=lambda value: "".join(value),
)
@pytest.mark.slow
def test_only_the_new_cells_are_computed(run, output, added, new):
    run(**output)
    folder, calls = run(**output, **added)
    assert calls == {"20,0.3": CHECKS} | new
    assert_as_fresh(run, folder, **added)


def test_a_name_a_truth_and_a_baseline_change_no_fit(run):
    run()
    changed = {"estimators": "[local_linear,{_target_:counted.fit,name:mine}]", "truth": 1}
    folder, calls = run(**changed)
    assert calls == {"20,0.3": CHECKS}
    assert_as_fresh(run, folder, **changed)


@pytest.mark.parametrize("output", [{}, {"output": "out"}], ids=["default", "output"])
@pytest.mark.slow
def test_a_sweep_gains_values_and_estimators(run, output):
    run("-m", "seed=1,2", **output)
    more = {"estimators": f"[{OWN},local_linear]"}
    folder, calls = run("-m", "seed=3,1,2", **output, **more)
    assert calls == {"20,0.3": R + 3 * CHECKS}
    assert_as_fresh(run, folder, "-m", "seed=3,1,2", **more)


@pytest.mark.slow
@pytest.mark.windows
def test_a_paper_is_revised_at_the_cost_of_its_new_cells(run, write):
    def revise(models, estimators, form, **settings):
        bundles = ", ".join(f"{name}: {{regression: {name}}}" for name in models)
        write(
            "paper/p.yaml",
            f"studies:\n  a: {{n: 20, h: 0.3, replications: {R}, estimators: {estimators},\n"
            f"      sweep: {{model: {{{bundles}}}}}}}\n"
            f"tables: {{t: {{values: mse, format: {form}}}}}",
        )
        return run("--config-dir", ".", "+paper=p", base={}, **settings)

    own = "{_target_: counted.fit}"
    revise(["sine"], f"[{own}]", ".3f")
    assert revise(["sine"], f"[{own}]", ".2e")[1] == {"20,0.3": CHECKS}
    assert revise(["sine"], f"[{own}, local_linear]", ".2e")[1] == {"20,0.3": CHECKS}
    shutil.rmtree("outputs/papers/p/earlier")
    folder, calls = revise(["runge", "sine"], f"[{own}, local_linear]", ".2e")
    assert calls == {"20,0.3": R + 2 * CHECKS}
    fresh, calls = revise(["runge", "sine"], f"[{own}, local_linear]", ".2e", output="fresh")
    assert calls == {"20,0.3": 2 * (R + CHECKS)}
    assert contents(folder) == contents(fresh)


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new))


@pytest.mark.parametrize(
    "change",
    [
        ("counted.py", "SHIFT = 0", "SHIFT = 1"),
        ("counted_helper.py", "0", "1"),
        ("table.txt", "0", "1"),
        {"estimators": "[{_target_:counted.fit,params:{shift:1}}]"},
        {"estimators": "[{_target_:counted.fit,level:0.5}]"},
        {"seed": 2},
        {"regression": "'x**2 + (x > 0.9999)'"},
        {"noise.sd": "'0.1 + (x > 0.9999)'"},
        {"x": "[0.2,0.6]"},
        {"recompute": True},
    ],
    ids=str,
)
@pytest.mark.slow
def test_a_change_in_what_a_fit_depends_on_computes_it_again(run, change):
    """Most of these leave the first samples as they were, so that only the key can tell."""
    run()
    if isinstance(change, tuple):
        edit(*change)
    settings = {} if isinstance(change, tuple) else change
    folder, calls = run(**settings)
    assert calls == {"20,0.3": R + CHECKS}
    assert_as_fresh(run, folder, **settings)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("{h:cv,degree:1}", "{h:cv,degree:0,name:local_linear}"),
        ("{h:cv,degree:1}", "{h:gcv,degree:1}"),
        ("{h:cv,degree:1}", "{h:cv,degree:1,h_scale:2}"),
        ("{h:cv,degree:1}", "{h:cv,degree:1,candidates:[0.5,0.9]}"),
        ("{h:cv,degree:1,interval:robust}", "{h:cv,degree:1,interval:robust,residuals:hc3}"),
        ("{h:cv,name:local_linear}", "{h:cv,name:local_constant}"),
        ("{h:{neighbours:0.5},degree:1}", "{h:{neighbours:0.6},degree:1}"),
        ("{h:minimax,degree:1,smoothness:1}", {"estimand": "jump"}),
        ("{h:cv,degree:1,interval:robust}", {"simultaneous": True}),
        ("{h:cv,degree:1}", {"kernel": "uniform"}),
        ("{h:cv,degree:1}", {"trim": 1}),
        ("{h:cv,degree:1}", {"seed": 2}),
        ("{h:cv,degree:1}", {"n": 21}),
        ("{h:cv,degree:1}", {"x": "[0.2,0.6]"}),
        ("{h:cv,degree:1}", {"design": "tilt"}),
        ("{h:oracle,degree:1}", {"truth": "x"}),
        ("{h:oracle,degree:1}", {"integration_weight": "x**8"}),
    ],
    ids=str,
)
@pytest.mark.slow
def test_a_selectors_fits_go_by_all_its_settings(run, first, second):
    """No sample of a built-in rule is checked, so these rest on the key alone."""
    before, _ = run(estimators=f"[{first}]", replications=20)
    settings = {"estimators": f"[{first}]", "replications": 20}
    settings |= second if isinstance(second, dict) else {"estimators": f"[{second}]"}
    folder, _ = run(**settings)
    assert contents(folder) == contents(run(**settings, output="fresh")[0]) != contents(before)


def test_a_selectors_fits_are_kept(run, monkeypatch):
    run(estimators="[{h:cv,degree:1}]")
    monkeypatch.setattr("sim.engine.general._fit", lambda *_: pytest.fail("It was fitted again."))
    run(estimators="[{h:cv,degree:1},local_constant]")


@pytest.mark.parametrize(
    "settings",
    [
        {"estimators": "local_linear", "h": "{_target_:counted.select}"},
        {"estimators": "[{h:cv,degree:1}]", "generator": "counted.draw", "regression": "x+0"},
    ],
    ids=["selector", "generator"],
)
def test_a_change_in_a_selector_or_a_generator_is_seen(run, settings):
    before = contents(run(**settings)[0])
    edit("counted.py", "SHIFT = 0", "SHIFT = 1")
    assert contents(run(**settings)[0]) == contents(run(**settings, output="fresh")[0]) != before


def test_a_module_whose_name_is_worked_out_is_part_of_the_key(run):
    edit(
        "counted.py", "import counted_helper", "counted_helper = __import__('counted' + '_helper')"
    )
    run()
    edit("counted_helper.py", "0", "1")
    assert_as_fresh(run, run()[0])


def test_a_function_with_no_source_file_is_reused_too(tmp_path):
    space = {"__name__": "a_session", "note": tmp_path / "calls"}
    exec("def fit(x, y, at, h):\n    note.open('a').write('.')\n    return at", space)
    options = {"replications": 50, "n_jobs": 1, "figures": False, "output": tmp_path / "out"}
    sim.run(estimators=[space["fit"]], **options)
    sim.run(estimators=[space["fit"], "local_linear"], **options)
    assert len(space["note"].read_text()) == 50 + 2 * CHECKS


def test_a_count_of_calls_does_not_pass_for_a_change(run):
    run()
    options = {"n": 20, "h": 0.3, "replications": 50, "n_jobs": 1, "figures": False, "output": "o"}
    module = sys.modules["counted"]
    sim.run(estimators=[module.fit], **options)
    before = module.CALLS
    sim.run(estimators=[module.fit, "local_linear"], **options)
    assert before + CHECKS == module.CALLS


def test_recompute_leaves_no_older_fit_to_come_back(run, monkeypatch):
    """The state of a library has changed, where the first samples cannot show it."""
    edit("counted.py", "rare + float(", "rare + (x[1] > 0.97) * np.hidden + float(")
    monkeypatch.setattr(np, "hidden", 0, raising=False)
    run(replications=600)
    monkeypatch.setattr(np, "hidden", 1)
    run(measures="mae", recompute=True)
    settings = {"measures": "max_error", "replications": 600}
    assert_as_fresh(run, run(**settings)[0], **settings)


def test_recompute_replaces_kept_estimates_that_nearly_agree(run, monkeypatch):
    edit("counted.py", "rare + float(", "rare + np.hidden + float(")
    values = []
    for hidden in 0, 1e-8:
        monkeypatch.setattr(np, "hidden", hidden, raising=False)
        folder, _ = run(keep_estimates=True, recompute=True, output="out")
        values.append(pd.read_parquet(folder / "estimates.parquet").estimate.dropna())
    np.testing.assert_allclose(values[1] - values[0], 1e-8, rtol=1e-6)


def test_a_damaged_file_is_made_again(run):
    folder, _ = run()
    for path in folder.glob("fits/*/*.npz"):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)
    folder, calls = run(measures="mae")
    assert calls == {"20,0.3": R + CHECKS}
    assert_as_fresh(run, folder, measures="mae")


@pytest.mark.slow
@pytest.mark.windows
def test_the_store_stops_growing_at_its_limit(run, monkeypatch):
    monkeypatch.setattr(fit_store, "MOST_BYTES", 60_000)
    folder, _ = run(replications=2000)
    assert 0 < sum(path.stat().st_size for path in folder.glob("fits/*/*")) <= 65_000
    folder, calls = run(replications=2000, measures="mae")
    assert 1000 < calls["20,0.3"] < 2000
    assert_as_fresh(run, folder, replications=2000, measures="mae")


@pytest.mark.parametrize(
    "other", [{"n": 30}, {"n": "[20,30]", "seed": 2}, {"x": "[0.2,0.5,0.7]"}, {"h": "[0.1,0.2]"}]
)
def test_an_output_folder_refuses_a_study_that_does_more_than_add(run, other):
    before = contents(run(output="out")[0])
    assert "holds another study" in run(output="out", status=1, **other)
    assert contents(Path("out")) == before


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["loky", "dask"])
def test_kept_fits_travel_to_the_workers(run, cluster, backend):
    for name in "calls.txt", "table.txt":
        edit("counted.py", name, str(Path(name).resolve()))
    where = cluster(2)[0] if backend == "dask" else []
    run(*where, n_jobs=2, replications=600)
    settings = {"replications": 900, "estimators": f"[{OWN},local_linear]"}
    folder, calls = run(*where, n_jobs=2, **settings)
    assert calls == {"20,0.3": 300 + CHECKS}
    assert_as_fresh(run, folder, **settings)
