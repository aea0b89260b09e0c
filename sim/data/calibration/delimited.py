"""Read delimited text, such as CSV, so that no row is lost and no column is shifted.

The standard library's reader serves, as its strict mode refuses a quote that is left open, and it
counts lines. Those of pandas and pyarrow take the rows after such a quote for one value.
"""

import csv
import gzip
import itertools
import re
from array import array
from collections.abc import Container, Generator, Iterable, Iterator
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa

from sim.data.calibration.table_values import TEXT

WHITESPACE = r"\s+"
_ROWS_AT_ONCE = 250
_LONGEST_VALUE = 2**30
_NUMBER_LIKE = re.compile(r"\s*([-+]?[.,]?\d[\d.,eE+-]*|NA)?\s*")
_STRAY_QUOTE = 'has a stray quote ("), which would take in what follows. Remove it'

FileRow = tuple[int, int, list[str]]
"""The numbers of its first and last lines, counted from 1, and its fields."""


def open_text(path: Path, encoding: str) -> TextIO:
    """Open a text file, which may be compressed."""
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding=encoding)
    return path.open(encoding=encoding)


def split_rows(file: TextIO, sep: str, skipped: Container[int]) -> Generator[FileRow, None, None]:
    """Yield the rows of a file, without the lines at the `skipped` positions, counted from 0."""
    lines: Iterable[str] = itertools.chain([file.readline().removeprefix("\ufeff")], file)
    if skipped:
        lines = ("" if k in skipped else line for k, line in enumerate(lines))
    if sep == WHITESPACE:
        lines, sep = (" ".join(line.split()) + "\n" for line in lines), " "
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=True)
    first, usual_limit = 1, csv.field_size_limit(_LONGEST_VALUE)
    try:
        for fields in reader:
            last = reader.line_num
            yield first, last, fields
            first = last + 1
    except csv.Error:
        raise csv.Error(f"the row on line {first} {_STRAY_QUOTE}") from None
    finally:
        csv.field_size_limit(usual_limit)


def is_blank(fields: list[str]) -> bool:
    return not any(map(str.strip, fields))


def text_columns(
    rows: Iterator[FileRow], sep: str, width: int, positions: dict[str, int], most: int
) -> pd.DataFrame:
    """Return the fields at some positions, from at most `most` rows, indexed by line."""
    checked = itertools.islice(_checked(rows, sep, width, list(positions.values())), most)
    parts: dict[str, list[pa.Array]] = {key: [] for key in positions}
    lines = array("q")
    while block := list(itertools.islice(checked, _ROWS_AT_ONCE)):
        lines.extend([line for line, _, _ in block])
        for key, k in positions.items():
            parts[key].append(pa.array([fields[k] for _, _, fields in block], pa.large_string()))
    columns = {
        key: pd.array(pa.chunked_array(parts[key], pa.large_string()), TEXT) for key in parts
    }
    return pd.DataFrame(columns, pd.Index(np.array(lines), name="line {}"))


def _checked(
    rows: Iterator[FileRow], sep: str, width: int, numeric: list[int]
) -> Iterator[FileRow]:
    """Yield the rows that are not blank, each of which must have the header's `width`."""
    for row in rows:
        first, last, fields = row
        if last > first and _holds_several_rows(fields, sep, width, numeric):
            raise csv.Error(f"the row on line {first} {_STRAY_QUOTE}")
        if is_blank(fields):
            continue
        if len(fields) != width:
            raise csv.Error(_wrong_width(first, fields, sep, width))
        yield row


def _holds_several_rows(fields: list[str], sep: str, width: int, numeric: list[int]) -> bool:
    """Say whether a row of several lines is several rows, joined by a pair of stray quotes.

    Two of its lines then each have all the fields, with a number where one belongs. The lines of a
    quoted remark do not.
    """
    sep = " " if sep == WHITESPACE else sep
    lines = [line.split(sep) for line in sep.join(fields).split("\n")]
    whole = [parts for parts in lines if len(parts) == width]
    return sum(any(_NUMBER_LIKE.fullmatch(parts[k]) for k in numeric) for parts in whole) > 1


def _wrong_width(line: int, fields: list[str], sep: str, width: int) -> str:
    shown = (" " if sep == WHITESPACE else sep).join(fields)[:60]
    cure = "Give it every field, or remove it if it is no data"
    if len(fields) > width:
        cure = "Name every column in the header, row names too, and quote a value that holds the "
        cure += "separator"
    count = f"{len(fields)} field{'s' * (len(fields) > 1)}"
    return f"the row on line {line} ({shown!r}) has {count}, and the header has {width}. {cure}"
