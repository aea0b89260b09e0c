"""Read back each replication's estimates, which a run keeps with `keep_estimates`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from analysis.errors import StudyError
from analysis.results.frames import Results
from estimators.types import Floats

ESTIMATES = "estimates.parquet"
_NOT_KEPT = "needs each replication's estimates; run the study with keep_estimates and an output"


def file_name(n: int, chunk: int | None) -> str:
    """Return the name of a chunk's file, or with no chunk the pattern that matches them all."""
    return f"n{n:09d}-{'*' if chunk is None else format(chunk, '09d')}.parquet"


def kept_draws(
    results: Results, rows: pd.DataFrame, columns: Sequence[str]
) -> dict[Any, dict[str, Floats]]:
    """Return the kept `columns` for each row of the summary or the integrals, by the row's index.

    Each is an array with a row for each replication, and a column for each x of the row.
    """
    keys = [key for key in ("estimator", "h_rule", "x_rule") if key in rows]
    found: dict[Any, dict[str, Floats]] = {}
    for study in results.kept.to_dict("records"):
        own = rows[(rows[results.factors] == [study[k] for k in results.factors]).all(axis=1)]
        for n, group in own.groupby("n"):
            files = sorted(Path(study["path"], ESTIMATES).glob(file_name(int(n), None)))
            try:
                found |= _read(files, group, keys, columns) if files else {}
            except (OSError, ValueError, KeyError):
                raise StudyError(
                    f"{files[0].parent} is damaged or lacks {' or '.join(columns)}; remove it and "
                    "run the study again with keep_estimates"
                ) from None
    if len(found) < len(rows):
        raise StudyError(_NOT_KEPT)
    return found


def _read(
    files: list[Path], rows: pd.DataFrame, keys: list[str], columns: Sequence[str]
) -> dict[Any, dict[str, Floats]]:
    """Read the rows' columns from the files of one n, whose replications list the cells alike."""
    cells = pq.read_table(files[0], columns=keys, filters=[("replication", "==", 0)]).to_pandas()
    positions = cells.groupby(keys).indices
    wanted = {
        index: positions[key]
        for index, key in zip(rows.index, rows[keys].itertuples(index=False, name=None))
        if key in positions
    }
    if not wanted:
        return {}
    count, every = int(rows.replications[list(wanted)].max()), np.concatenate([*wanted.values()])
    parts: dict[str, list[Floats]] = {name: [] for name in columns}
    done = 0
    for file in files:
        if done >= count:
            break
        table = pq.read_table(file, columns=["replication", *columns])
        if table["replication"][0].as_py() != done:
            raise ValueError
        done += len(table) // len(cells)
        for name in columns:
            parts[name].append(table[name].to_numpy().reshape(-1, len(cells))[:, every])
    if done < count:
        raise ValueError
    ends = np.cumsum([len(own) for own in wanted.values()])[:-1]
    split = {name: np.split(np.concatenate(parts[name])[:count], ends, axis=1) for name in columns}
    return {index: {name: split[name][k] for name in columns} for k, index in enumerate(wanted)}
