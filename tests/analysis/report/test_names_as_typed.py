"""A name that looks like a number is shown as it was typed."""

from pathlib import Path

import pytest

import sim

NAMES = ["3.1", "3.10", "007", "1e3"]
PAPER = """\
studies:
  a:
    sweep:
      version: {3.1: {noise.sd: 1}, 3.10: {noise.sd: 2}, 007: {noise.sd: 3}, 1e3: {noise.sd: 4}}
    focus: {version: 3.10}
tables:
  all: {study: a, values: [mse], rows: [version], columns: [estimator]}
  one: {study: a, values: [mse], rows: [version], columns: [estimator], where: {version: 3.10}}
"""


@pytest.mark.slow
def test_bundles_keep_their_names_in_tables_figures_and_findings(smoothsim, write):
    write("mine.yaml", PAPER)
    smoothsim("+paper=mine.yaml", "replications=300", "figures=false", "output=out")
    for table, names in ("all", NAMES), ("one", ["3.10"]):
        lines = Path(f"out/tables/{table}.tex").read_text("utf-8").splitlines()
        firsts = [line.partition("&")[0].strip(" $") for line in lines if "&" in line]
        assert firsts[-len(names) :] == names
    results = sim.load("out").studies["a"]
    ticks = results.plot("mse", x="version").axes[0].get_xticklabels()
    assert [tick.get_text() for tick in ticks] == NAMES
    assert "version = 3.10" in " ".join(results.findings)
    assert all(name in repr(results) for name in NAMES)
