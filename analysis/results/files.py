"""Writing files whole or not at all, and CSV that a spreadsheet cannot take for formulas."""

import io
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import BinaryIO

import pandas as pd
from pyarrow import csv

from analysis.errors import StudyError

PARTIAL = ".partial"
_TEXT_COLUMNS = (
    *("estimator", "baseline", "h_rule", "baseline_h_rule", "x_rule", "flags", "along"),
    *("best_fixed_estimator", "best_fixed_h_rule", "own_flags", "x_range"),
)
_FORMULA = re.compile(r"(?![-+]?[\d.]+(e[-+]?\d+)?$)\s*[-+=@']")


def write_files(
    contents: Mapping[Path, bytes | str | Callable[[BinaryIO], None]], durable: bool = False
) -> None:
    """Write every file under another name first, so that a full disk replaces none of them.

    A content that is too large to hold is given as a function that writes it.
    """
    drafts = {path: path.with_name(f".{path.name}{PARTIAL}") for path in contents}
    try:
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with drafts[path].open("wb") as file:
                if callable(content):
                    content(file)
                else:
                    file.write(content.encode() if isinstance(content, str) else content)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        for draft in drafts.values():
            if draft.is_file():
                draft.unlink()
        raise StudyError(
            f"cannot write {path}: {error.strerror}. What was saved before is intact"
        ) from None


def as_text(value: object) -> object:
    """Put an apostrophe in front of text that a spreadsheet would evaluate."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _as_texts(column: pd.Series) -> pd.Series:
    """Apply `as_text` once to each distinct text, and leave the column's other values alone."""
    marked = {text: as_text(text) for text in column.unique() if isinstance(text, str)}
    return column.astype(object).mask(column.isin(list(marked)), column.map(marked))


def to_csv(frame: pd.DataFrame, header: Iterable[str] | None = None) -> str:
    """Write a frame as CSV, at full precision, with undefined values empty."""
    texts = {name: _as_texts(column) for name, column in frame.items() if column.dtype.kind == "O"}
    names = [as_text(name) for name in header or frame.columns]
    return frame.assign(**texts).to_csv(index=False, header=names, lineterminator="\n")


def from_csv(content: bytes) -> pd.DataFrame:
    """Undo `to_csv`. Names such as NA or 1e3 stay text."""
    options = csv.ConvertOptions(column_types=dict.fromkeys(_TEXT_COLUMNS, "string"))
    table = csv.read_csv(io.BytesIO(content), convert_options=options)
    empty = {field.name: float for field in table.schema if field.type == "null"}
    frame = table.to_pandas().astype(empty)
    texts = frame.columns.intersection(_TEXT_COLUMNS)
    return frame.assign(**{name: frame[name].str.removeprefix("'") for name in texts})
