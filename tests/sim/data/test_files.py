"""A file as people save it gives the clean file's rows, or a message that names the cure."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import sim
from sim.data.calibration import table_file

X = 1000.25 + 111 * np.arange(12)
CLEAN = pd.DataFrame({"a": X, "b": np.sin(np.arange(12)).round(3), "note": "café"})
TEXT = CLEAN.to_csv(index=False)


def rows_of(tmp_path, content, name="file.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return table_file.read_columns(tmp_path / name, "a", "b", options)


def assert_clean(rows):
    assert_array_equal(rows[:2], [CLEAN.a, CLEAN.b])


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.upper(),
        TEXT.replace(",", ", "),
        TEXT.replace(",", " ,"),
        TEXT.replace("é\n", "é,\n"),
        TEXT.replace("\n", "\n\n"),
        CLEAN[::-1].to_csv(quoting=1),
    ],
)
def test_harmless_differences_change_nothing(tmp_path, content):
    assert_clean(rows_of(tmp_path, content))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.to_csv(index=False, sep=";"), {"sep": ";"}),
        (CLEAN.to_csv(index=False, sep="\t"), {"sep": "\\t"}),
        (CLEAN.to_csv(index=False, decimal=","), {"decimal": ","}),
        (CLEAN.to_csv(index=False, float_format="{:,}".format), {"thousands": ","}),
        (TEXT.encode("cp1252"), {"encoding": "cp1252"}),
        (TEXT.encode("utf-16"), {"encoding": "utf-16"}),
        ("Survey of 1990\n" + TEXT, {"skiprows": 1}),
        (TEXT + "5,.,x\n", {"na_values": ["."]}),
    ],
    ids=lambda value: "".join(value) if isinstance(value, dict) else "",
)
def test_the_message_names_the_setting_that_cures_it(tmp_path, content, options):
    with pytest.raises(sim.StudyError, match=f"data.read.{next(iter(options))}"):
        rows_of(tmp_path, content)
    assert_clean(rows_of(tmp_path, content, **options))


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (TEXT + "5,twelve,x\n", {}, "data.y: row 13 of the data has 'twelve'"),
        (TEXT + "inf,1,x\n", {}, "data.x: row 13 of the data has 'inf'"),
        (
            CLEAN.to_csv(index=False, sep=";", decimal=",") + "5;1.5;x\n",
            {"sep": ";", "decimal": ","},
            "row 13",
        ),
        (TEXT + "5,1,2,x\n", {}, r"more fields than the header \(Expected 3 fields in line 14"),
        (CLEAN.to_csv(index_label=False), {}, "more fields than its header"),
        (TEXT.replace("note", "a"), {}, "2 columns are named 'a'"),
        (TEXT.replace("b", "c", 1), {}, "data.y: the column 'b' .* Choose from a, c, note"),
        ("", {}, "cannot read file.csv"),
        (TEXT, {"usecols": [0]}, "data.read: the key 'usecols'"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_what_cannot_be_read_is_shown(tmp_path, content, options, words):
    with pytest.raises(sim.StudyError, match=words):
        rows_of(tmp_path, content, **options)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("file.parquet", lambda frame, path: frame.to_parquet(path)),
        ("file.dta", lambda frame, path: frame.to_stata(path)),
        ("file.XLSX", lambda frame, path: frame.to_excel(path, engine="openpyxl")),
        ("file.tsv.gz", lambda frame, path: frame.to_csv(path, sep="\t")),
    ],
)
def test_every_format_gives_the_same_rows_and_counts_the_missing(tmp_path, name, write):
    write(
        pd.concat([CLEAN, pd.DataFrame({"a": [1.0, None], "b": [None, 2.0], "note": ""})]),
        tmp_path / name,
    )
    rows = table_file.read_columns(tmp_path / name, "a", "b", {})
    assert_clean(rows)
    assert rows.left_out == 2


def test_a_url_and_too_many_rows_are_refused(smoothsim, write, monkeypatch):
    assert "is a URL" in smoothsim("data.file='http://127.0.0.1:9/a.csv'", status=1).err
    monkeypatch.setattr(table_file, "MAX_ROWS", 11)
    write("long.csv", TEXT)
    assert "limit of 11 rows" in smoothsim("data={file:long.csv,x:a,y:b}", status=1).err


def test_column_names_stay_text_and_missing_rows_are_counted(smoothsim, write):
    x, y = "=1+1 <b>", r"$\oops{ 2020"
    write("odd.csv", f"{x},{y},note\n" + TEXT.partition("\n")[2] + "5,,\n")
    write("odd.yaml", f"data: {{file: odd.csv, x: '{x}', y: '{y}'}}")
    printed = smoothsim(
        "+experiment=odd.yaml", "replications=5", "h=900", "x=1500", "output=out"
    ).out
    assert f"1 row of odd.csv had no {x} or no {y}" in printed
    report = Path("out/report.html").read_text("utf-8")
    assert "=1+1 &lt;b&gt;" in report
    assert "=1+1 <b>" not in report
