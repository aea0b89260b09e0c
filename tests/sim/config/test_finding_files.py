"""A name means the user's file, wherever it may fairly lie, and never one of two that differ."""

import shutil

import pytest

import sim

DATA = "data: {file: engel.csv, x: income, y: foodexp}"
QUICK = ["replications=2", "figures=false", "x=10", "h=9", "output=out"]
DESIGN = "density: 7 - x\nsupport: [0, 1]\n"


def table(rows):
    return "income,foodexp\n" + "".join(f"{k},{k * k % 7}\n" for k in range(rows))


@pytest.mark.slow
def test_data_beside_an_experiment_beat_the_shipped_and_the_run_repeats(smoothsim, write):
    write("sub/mine.yaml", DATA)
    write("sub/engel.csv", table(30))
    smoothsim("+experiment=sub/mine.yaml", *QUICK)
    config = sim.load("out").configs[0]
    assert (config["n"], config["data"]["file"]) == (30, "sub/engel.csv")
    smoothsim("+experiment=out/config.yaml", "output=again", "figures=false")
    assert sim.load("again").summary.equals(sim.load("out").summary)


@pytest.mark.slow
def test_data_beside_a_paper_serve_its_stored_copy_too(smoothsim, write):
    write("sub/mine.yaml", f"studies: {{a: {{{DATA}}}}}")
    write("sub/engel.csv", table(30))
    smoothsim("+paper=sub/mine.yaml", *QUICK)
    assert sim.load("out").studies["a"].configs[0]["n"] == 30
    assert "n: 30\n" in smoothsim("+paper=out/paper.yaml", "-c", "job").out


@pytest.mark.slow
def test_a_runs_own_results_are_not_taken_for_data(smoothsim, write):
    write("summary.csv", table(30))
    smoothsim(DATA.replace(": ", "=", 1), "data.file=summary.csv", *QUICK)
    assert "n: 30\n" in smoothsim("+experiment=out/config.yaml", "-c", "job").out


def test_a_config_dir_may_hold_data_as_the_shipped_one_does(smoothsim, write):
    write("mine/data/engel.csv", table(30))
    assert "n: 30\n" in smoothsim("-cd", "mine", "+experiment=engel", "-c", "job").out


def test_two_data_files_must_be_alike(smoothsim, write):
    write("sub/mine.yaml", DATA)
    write("sub/engel.csv", table(30))
    shutil.copy("sub/engel.csv", "engel.csv")
    assert "file: engel.csv" in smoothsim("+experiment=sub/mine.yaml", "-c", "job").out
    write("engel.csv", table(31))
    message = smoothsim("+experiment=sub/mine.yaml", status=1).err
    assert "data.file: could mean engel.csv or sub" in message


@pytest.mark.parametrize(
    ("files", "argument"),
    [
        ({"s/experiment/a.yaml": "design: tilt"}, "+experiment=s/experiment/a.yaml"),
        ({"s/a.yaml": "design: tilt"}, "+experiment=s/a.yaml"),
        ({"s/paper/a.yaml": "studies: {a: {design: tilt}}"}, "+paper=s/paper/a.yaml"),
        ({"t/a.yaml": "design: tilt.yaml", "t/tilt.yaml": DESIGN}, "+experiment=t/a.yaml"),
        (
            {"t/a.yaml": "studies: {a: {experiment: engel.yaml}}", "t/engel.yaml": "design: tilt"}
            | {"t/design/tilt.yaml": DESIGN},
            "+paper=t/a.yaml",
        ),
        (
            {"s/experiment/a.yaml": "defaults: [rates]", "s/experiment/rates.yaml": "design: tilt"},
            "+experiment=s/experiment/a.yaml",
        ),
    ],
)
def test_models_and_experiments_beside_a_file_beat_the_shipped(smoothsim, write, files, argument):
    for name, text in (files | {"s/design/tilt.yaml": DESIGN}).items():
        write(name, text)
    assert "7 - x" in smoothsim(argument, "-c", "job").out


def test_two_models_or_styles_that_differ_are_refused(smoothsim, write):
    write("sub/mine.yaml", "design: tilt")
    write("sub/paper.yaml", "studies: {a: {n: 50}}\nstyle: mine.mplstyle")
    for folder, size in ("sub", 7), (".", 8):
        write(f"{folder}/design/tilt.yaml", DESIGN.replace("7", str(size)))
        write(f"{folder}/mine.mplstyle", f"font.size: {size}")
    assert "design: could mean" in smoothsim("-cd", ".", "+experiment=sub/mine.yaml", status=1).err
    assert "style: could mean" in smoothsim("+paper=sub/paper.yaml", status=1).err
