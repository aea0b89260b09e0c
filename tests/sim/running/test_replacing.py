"""Stored work is not lost to a later command, and a refusal says what stands in the way."""

import errno
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

import sim
from sim.running import fit_store

STUDY = [
    "noise.sd=0.7",
    "n=30",
    "h=0.3",
    "estimators=local_linear",
    "replications=5",
    "figures=false",
]
OWN = ["estimators=[{_target_:estimators.ridge.ridged_local_linear}]", "n_jobs=1"]


@pytest.mark.parametrize("sweep", [[], ["-m", "seed=1,2"]], ids=["study", "sweep"])
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (["noise.sd=0.8", "n=[30,40]"], "with noise.sd=0.7 in place of 0.8;"),
        (["n=40"], "with n=30 in place of 40;"),
        (["h=[0.1,0.2]"], "with h=0.3 in place of [0.1, 0.2];"),
        (["estimators=local_constant"], 'with estimators=["local_linear"] in place of'),
        (
            ["estimators=[{name:local_linear,h_scale:2}]"],
            "estimators.local_linear.h_scale=null in place",
        ),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_refusal_names_the_setting(smoothsim, sweep, change, words):
    smoothsim(*sweep, *STUDY, "output=out")
    message = smoothsim(*sweep, *STUDY, *change, "output=out", status=1).err
    assert words in message
    assert " and with " not in message


def test_a_refusal_names_the_job_that_a_sweep_lacks(smoothsim):
    smoothsim("-m", "seed=1,2", *STUDY, "output=out")
    assert "lacks its job seed=2" in smoothsim("-m", "seed=1,3", *STUDY, "output=out", status=1).err


@pytest.mark.parametrize("sweep", [[], ["-m", "seed=1,2"]], ids=["study", "sweep"])
def test_a_study_that_grows_loses_no_kept_estimates(smoothsim, sweep):
    study = [*sweep, *STUDY, "keep_estimates=true", "output=out"]
    smoothsim(*study, "replications=300")
    assert "replications=300 or more" in smoothsim(*study, "h=[0.3,0.4]", status=1).err
    assert {len(pd.read_parquet(p)) for p in Path("out").rglob("estimates.parquet")} == {300}
    smoothsim(*study, "h=[0.3,0.4]", "replications=300")
    assert {len(pd.read_parquet(p)) for p in Path("out").rglob("estimates.parquet")} == {600}


@pytest.mark.parametrize("sweep", [[], ["-m", "seed=1,2"]], ids=["study", "sweep"])
@pytest.mark.parametrize("full_at", ["the fits", "what follows them"])
def test_fits_give_way_on_a_full_disk(smoothsim, monkeypatch, sweep, full_at):
    opened = Path.open

    def on_a_small_disk(path, mode="r", *more, **options):
        has_fits = any(Path().glob("out/**/fits/*/*.npz"))
        if mode == "wb" and ("fits" in path.parts if full_at == "the fits" else has_fits):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return opened(path, mode, *more, **options)

    study = [*sweep, *STUDY, *OWN, "replications=300"]
    smoothsim(*study, "output=roomy")
    monkeypatch.setattr(Path, "open", on_a_small_disk)
    smoothsim(*study, "output=out")
    assert Path("out/summary.csv").read_bytes() == Path("roomy/summary.csv").read_bytes()
    assert list(Path("out").rglob("checkpoint.npz"))
    assert not list(Path("out").rglob("fits"))


def test_a_sweep_searches_the_kept_fits_once(smoothsim, monkeypatch):
    searched, files = [], fit_store._files
    monkeypatch.setattr(fit_store, "_files", lambda folder: searched.append(1) or files(folder))
    smoothsim("-m", "seed=range(12)", *STUDY, *OWN, "output=out")
    assert len(searched) <= 2 * 12


PAPER = "studies: {{a: {{n: 30, h: 0.3, replications: 5}}}}\ntables: {{{0}: {{values: mse}}}}"


def test_a_paper_leaves_another_of_its_name_alone(smoothsim, write):
    for name in "first", "second":
        write(f"{name}/paper.yaml", PAPER.format(name))
    tables = Path("outputs/papers/paper/tables")
    smoothsim("+paper=first/paper.yaml", "figures=false")
    message = smoothsim("+paper=second/paper.yaml", "figures=false", status=1).err
    assert "another paper of that name, from +paper=first/paper.yaml" in message
    assert (tables / "first.tex").exists()
    Path("first").rename("moved")
    smoothsim("+paper=moved/paper.yaml", "figures=false")
    write("moved/paper.yaml", PAPER.format("revised"))
    smoothsim("+paper=moved/paper.yaml", "figures=false")
    assert [path.name for path in tables.glob("*.tex")] == ["revised.tex"]


def test_experiments_of_one_name_get_two_folders(smoothsim, write):
    for seed in 1, 2:
        write(f"{seed}/mine.yaml", f"seed: {seed}")
        smoothsim(f"+experiment={seed}/mine.yaml", *STUDY)
    assert {sim.load(path).configs[0]["seed"] for path in Path("outputs/mine").iterdir()} == {1, 2}


@pytest.mark.skipif(os.name != "posix", reason="needs the right to make links")
def test_tables_may_be_a_link_to_the_manuscripts_folder(smoothsim, write):
    smoothsim(*STUDY, "output=out")
    shutil.move("out/tables", "manuscript")
    Path("out/tables").symlink_to(Path("manuscript").resolve())
    write("manuscript/main.tex", "mine")
    write("manuscript/mse.md", "edited")
    for count in 10, 20:
        smoothsim(*STUDY, f"replications={count}", "output=out")
    smoothsim(*STUDY, "replications=20", "output=fresh")
    assert [path.read_text() for path in Path("manuscript").glob("*.kept*")] == ["edited"]
    assert Path("manuscript/main.tex").read_text() == "mine"
    assert Path("manuscript/bias.tex").read_bytes() == Path("fresh/tables/bias.tex").read_bytes()


def test_a_released_calibration_is_refused_for_its_method(smoothsim, root):
    shutil.copytree(root / "tests" / "data" / "format_2_data", "old")
    shutil.copy(root / "tests" / "data" / "grants.csv", "grants.csv")
    message = smoothsim("+experiment=old/config.yaml", "output=old", status=1).err
    assert "method of calibration has changed" in message
