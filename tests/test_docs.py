"""The pages' own examples, run as a reader would."""

import re
import shlex
import shutil

import pytest


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "makes"),
    [
        (
            "tutorial",
            [
                "ridge_run/differences.csv",
                "rules_run/integrated.csv",
                "mse.pdf",
                "outputs/ridge/sweep-*/report.html",
            ],
        ),
        (
            "papers",
            ["outputs/papers/mine/figures/ise.pdf", "outputs/papers/mine/tables/main.tex"],
        ),
        ("python", ["mse.pdf"]),
        ("data", ["engel_run/figures/data.png"]),
        ("jumps", ["grants_run/summary.csv", "power/figures/rejection_rate.pdf"]),
        ("engel", ["engel.png"]),
    ],
)
def test_the_examples_run(root, tmp_path, python, page, makes):
    """A block that opens with a file's name is saved as that file. Others are run."""
    shutil.copytree(root / "conf" / "data", tmp_path / "conf" / "data")
    text = (root / "docs" / f"{page}.md").read_text("utf-8")
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if name := re.match(r"# (\S+\.(yaml|py))\n", block):
            (tmp_path / name[1]).parent.mkdir(exist_ok=True)
            (tmp_path / name[1]).write_text(block)
        elif language == "python":
            python("-c", block)
        elif language == "sh":
            for line in block.splitlines():
                python(*shlex.split(line)[1:])
    for pattern in makes:
        assert list(tmp_path.glob(pattern)), pattern


def test_ci_runs_the_readmes_test_command(root):
    (command,) = re.findall(
        r"^python3 .*pytest.*$", (root / "README.md").read_text("utf-8"), re.MULTILINE
    )
    assert command in (root / ".ci" / "run").read_text()
