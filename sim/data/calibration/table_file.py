"""Read two numeric columns from a data file or a DataFrame. See docs/data-files.md."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import conf
from analysis.errors import StudyError
from estimators.types import Floats
from sim.data.calibration.file_formats import read_table
from sim.data.calibration.table_values import place_in_file, to_numbers
from sim.data.calibration.totals import find_total

MAX_ROWS, MAX_BYTES = 10_000_000, 2 * 10**9
SHIPPED = Path(conf.__file__).parent / "data"


class Columns(NamedTuple):
    """The rows in which both x and y are present, sorted by x and then y."""

    x: Floats
    y: Floats
    left_out: int


def find(name: str | Path) -> Path:
    """Return the user's file of this name, or failing that the shipped one."""
    if "://" in str(name):
        raise StudyError("data.file: is a URL; save the file, and name that")
    if str(name).startswith("<DataFrame"):
        raise StudyError("data.file: was a DataFrame, so pass it from Python")
    for path in Path(name).expanduser(), SHIPPED / name:
        if path.is_file():
            if path.stat().st_size > MAX_BYTES:
                raise StudyError(f"data.file: is larger than the limit of {MAX_BYTES:,} bytes")
            return path.resolve()
    raise StudyError(f"data.file: there is no file {name}")


def read_columns(table: Path | pd.DataFrame, x: str, y: str, options: dict[str, Any]) -> Columns:
    """Read the columns named `x` and `y`, with the options of `data.read`."""
    names = {"data.x": x, "data.y": y}
    frame, notation = read_table(table, names, options, MAX_ROWS + 1)
    if len(frame) > MAX_ROWS:
        raise StudyError(f"data.file: has more than the limit of {MAX_ROWS:,} rows")
    xs, ys = (to_numbers(key, frame[key], notation.of_column(name)) for key, name in names.items())
    if (row := find_total(xs, ys)) is not None:
        raise StudyError(
            f"data.file: row {row + 1} of the data{place_in_file(frame.index, row)} is a total, as "
            f"its {x} of {xs[row]:.10g} and its {y} of {ys[row]:.10g} are the sums of the other "
            "rows'. Remove it"
        )
    complete = ~np.isnan(xs) & ~np.isnan(ys)
    order = np.lexsort([ys[complete], xs[complete]])
    # Adding 0 turns -0 into 0, so that equal rows have equal bytes.
    return Columns(xs[complete][order] + 0.0, ys[complete][order] + 0.0, int(np.sum(~complete)))
