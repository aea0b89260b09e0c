"""Read two numeric columns from a data file or a DataFrame."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import conf
from analysis.errors import StudyError, mapping
from estimators.compiled import Floats
from estimators.inputs import unknown

MAX_ROWS, MAX_BYTES = 10_000_000, 2 * 10**9
SHIPPED = Path(conf.__file__).parent / "data"
_LAYOUT_HINT = (
    "data.read.sep if commas do not part its columns, or data.read.skiprows if a title stands "
    "above their names"
)


class Columns(NamedTuple):
    """The rows in which both are present, sorted by x and then y."""

    x: Floats
    y: Floats
    left_out: int


class _Format(NamedTuple):
    read: Callable[..., pd.DataFrame]
    options: tuple[str, ...]


def _read_csv(path: Path, **options: Any) -> pd.DataFrame:
    options.setdefault("sep", "\t" if ".tsv" in map(str.lower, path.suffixes) else ",")
    options["sep"] = options["sep"].replace("\\t", "\t")
    # Without index_col, a row with one field too many would be shifted to the left.
    always = {"index_col": False, "low_memory": False, "skipinitialspace": True}
    return pd.read_csv(path, **{"nrows": MAX_ROWS + 1} | options, **always)


_OF_TEXT = ("decimal", "thousands", "skiprows", "na_values")
_CSV = _Format(_read_csv, ("sep", "encoding", *_OF_TEXT))
_EXCEL = _Format(pd.read_excel, ("sheet_name", *_OF_TEXT))
_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".dat"), _CSV),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls"), _EXCEL),
    ".parquet": _Format(pd.read_parquet, ()),
    ".dta": _Format(lambda path: pd.read_stata(path, convert_categoricals=False), ()),
}


def find(name: str | Path) -> Path:
    """The user's file, or failing that a shipped one."""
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
    if isinstance(table, Path):
        frame, hint = _read_file(table, (x, y), options)
    else:
        frame, hint = table, ""
        mapping("data.read", options, ())
    if len(frame) > MAX_ROWS:
        raise StudyError(f"data.file: has more than the limit of {MAX_ROWS:,} rows")
    xs, ys = (
        _numbers(key, _column(key, frame, name, hint), options)
        for key, name in (("data.x", x), ("data.y", y))
    )
    complete = ~np.isnan(xs) & ~np.isnan(ys)
    order = np.lexsort([ys[complete], xs[complete]])
    return Columns(xs[complete][order] + 0.0, ys[complete][order] + 0.0, int(np.sum(~complete)))


def _read_file(
    path: Path, names: tuple[str, str], options: dict[str, Any]
) -> tuple[pd.DataFrame, str]:
    """The table, and what to try if its columns are not the ones expected."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in _FORMATS:
        raise StudyError(f"data.file: its ending {unknown(suffix, _FORMATS)}")
    read, allowed = kind = _FORMATS[suffix]
    options = mapping("data.read", options, allowed)
    hints = {_CSV: _LAYOUT_HINT, _EXCEL: "data.read.sheet_name or data.read.skiprows"}
    hint = f". You may need {hints[kind]}" if kind in hints else ""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            frame = read(path, **options)
            if hint and any(f"{name}.1" in frame for name in names):
                # pandas renames a column whose name is repeated.
                header = read(path, **options, header=None, nrows=1, dtype=str)
                frame.columns = header.iloc[0].reindex(range(frame.shape[1]))
    except UnicodeError:
        raise StudyError(
            f"data.file: {path.name} is not {options.get('encoding', 'UTF-8')} text. Set "
            "data.read.encoding, for instance to cp1252 or utf-16"
        ) from None
    except pd.errors.ParserWarning:
        cause = "its rows have more fields than its header"
        if kind is _CSV and len(str(options.get("sep", ","))) > 1:
            cause += ", or data.read.sep is not one character"
        raise StudyError(f"data.file: in {path.name}, {cause}{hint}") from None
    except Exception as error:  # Each format's library has errors of its own.
        cause = " ".join(str(error).split()).removeprefix("Error tokenizing data. C error: ")
        if "fields in line" in cause:
            cause = f"a row has more fields than the header ({cause})"
        raise StudyError(f"data.file: cannot read {path.name}: {cause[:300]}{hint}") from None
    return frame, hint


def _column(key: str, frame: pd.DataFrame, name: str, hint: str) -> pd.Series:
    names = [str(column).strip() for column in frame.columns]
    if name not in names and len(alike := [k for k in names if k.lower() == name.lower()]) == 1:
        name = alike[0]
    if name not in names:
        shown = [text if text.isprintable() else repr(text) for text in names[:100]]
        raise StudyError(f"{key}: the column {unknown(name, shown)}{hint}")
    if names.count(name) > 1:
        raise StudyError(
            f"{key}: {names.count(name)} columns are named {name!r}; rename all but one"
        )
    return frame.iloc[:, names.index(name)].reset_index(drop=True)


def _numbers(key: str, column: pd.Series, options: dict[str, Any]) -> Floats:
    """NaN where a value is missing."""
    if column.dtype.kind in "mMc":
        raise StudyError(f"{key}: holds {column.dtype} values; convert them to numbers")
    if column.dtype.kind in "iufb":
        values = column.to_numpy(float, na_value=np.nan)
        wrong = np.isinf(values)
    else:
        # pandas leaves a whole column as text for the sake of one value. This finds that value.
        texts = column.astype(object).map(lambda value: _as_typed(value, options))
        wrong = texts.notna() & ~np.isfinite(pd.to_numeric(texts, errors="coerce").astype(float))
        values = texts.mask(wrong).to_numpy(float, na_value=np.nan)
    if wrong.any():
        row = int(np.argmax(wrong))
        raise StudyError(
            f"{key}: row {row + 1} of the data has {str(column[row])[:60]!r}, which is not a "
            "finite number. If it marks a missing value, list it in data.read.na_values. If it has "
            "a decimal comma or a thousands mark, set data.read.decimal or data.read.thousands, as "
            "in 'data.read.decimal=\",\"'"
        )
    return values


def _as_typed(value: Any, options: dict[str, Any]) -> Any:
    """Text with the file's decimal and thousands marks, as Python would write it."""
    if not isinstance(value, str):
        return value
    text = value.strip().replace(options.get("thousands", ""), "")
    decimal = options.get("decimal", ".")
    return text.translate({ord(decimal): ".", ord("."): decimal}) or None
