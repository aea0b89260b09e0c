"""The versions of the run folder, and how an older one is brought up to date as it is read.

Format 2 added `rmse` and `se_ratio_mcse`, and to integrated.csv `x_range`, the counts of pairs and
`own_flags`. It also describes its rules for h in the provenance, lists what was written in a
ledger, and finds narrow peaks of a density that the samples of format 1 lack.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.results.digits import range_text
from analysis.results.monte_carlo import Estimate, root
from estimators.bandwidths.selectors import SELECTORS

FORMAT = 2

RULES_OF_FORMAT_1 = {
    **{k: {"description": one.description, "chosen": True} for k, one in SELECTORS.items()},
    "own": {"description": "the estimator itself", "chosen": True},
    "optimal": {"description": "the pointwise asymptotic optimum", "chosen": False},
    "optimal_integrated": {"description": "the integrated asymptotic optimum", "chosen": False},
    "per_x": {"description": "a list with one value for each x", "chosen": False},
}


def migrated(frames: dict[str, pd.DataFrame], version: int) -> dict[str, pd.DataFrame]:
    """A study's stored frames with the columns of the current format. No stored value changes."""
    if version == 1:
        summary = frames["summary"]
        rmse = root(Estimate(summary.mse.to_numpy(), summary.mse_mcse.to_numpy())).columns("rmse")
        frames = frames | {"summary": summary.assign(se_ratio_mcse=np.nan, **rmse)}
        if "integrated" in frames:
            curves = frames["integrated"]
            x = frames["summary"].x.to_numpy().reshape(len(curves), -1)
            frames["integrated"] = curves.assign(
                x_range=[range_text(row) for row in x],
                pairs=np.nan,
                best_fixed_pairs=np.nan,
                own_flags=curves["flags"],
            )
    return frames


def written_in_format_1(folder: Path, provenance: dict[str, Any]) -> dict[str, str]:
    """The ledger that such a folder lacks. It kept no digests of its tables and figures."""
    names = ["report.html", "paper.yaml"]
    for kind, ends in ("tables", (".tex", ".md", ".csv")), ("figures", (".pdf", ".png", ".csv")):
        for path in (folder / kind).glob("*.csv"):
            if all(path.with_suffix(end).exists() for end in ends):
                names += [f"{kind}/{path.stem}{end}" for end in ends]
    return dict.fromkeys(names, "unknown") | provenance.get("files", {})
