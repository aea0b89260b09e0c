"""Names that look like numbers stay as they were typed."""

import pytest

from sim.config.catalogue import Catalogue
from sim.config.composition import Composer
from sim.config.overrides import parse_override
from sim.config.paper_file import read_paper

NAMES = ["1.10", "007", "1e3", "2020", "true"]
VERSIONS = """\
studies: {a: {sweep: {version: {3.1: {n: 31}, 3.10: {n: 310}}}, focus: {version: 3.10}}}
tables: {t: {study: a, values: [mse], where: {version: 3.10, h: 0.10}, labels: {3.10: a, 0.10: b}}}
"""


@pytest.mark.parametrize("name", NAMES)
def test_columns_and_sheets_on_the_command_line(name):
    for key in "data.x", "data.y", "data.read.sheet_name", "studies.a.data.y":
        assert parse_override(f"{key}={name}").values == [name]
    assert parse_override(f"data.y={name},1.1").values == [name, "1.1"]
    assert parse_override(f"data={{y: {name}, degree:2, read:{{sheet_name:{name}}}}}").values == [
        {"y": name, "degree": 2, "read": {"sheet_name": name}}
    ]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("x=1.10", 1.1),
        ("data.y=null", None),
        ("data={y:'a, b',read:{sep:\",\"}}", {"y": "a, b", "read": {"sep": ","}}),
        ("estimators=[{name:null,params:{name:1.10}}]", [{"name": None, "params": {"name": 1.1}}]),
    ],
)
def test_other_values_are_read_as_usual(text, value):
    assert parse_override(text).values == [value]


def paper(tmp_path, text, *overrides):
    (tmp_path / "paper.yaml").write_text(text)
    typed = [parse_override(override) for override in overrides]
    return read_paper(Composer(Catalogue()), str(tmp_path / "paper.yaml"), typed)


@pytest.mark.parametrize("name", NAMES)
def test_columns_and_sheets_in_a_file(tmp_path, name):
    read = f"{{sheet_name: {name}, na_values: {{{name}: -99}}}}"
    text = f"studies: {{a: {{data.x: {name}, data.read: {read}, sweep: {{data.y: [{name}]}}}}}}"
    assert paper(tmp_path, text).jobs["a"][0].config["data"] == {
        "x": name,
        "y": name,
        "read": {"sheet_name": name, "na_values": {name: -99}},
    }


def test_bundles_in_where_focus_and_labels(tmp_path):
    read = paper(tmp_path, VERSIONS)
    assert read.content["tables"]["t"]["where"] == {"version": "3.10", "h": 0.1}
    assert read.content["tables"]["t"]["labels"] == {"3.10": "a", 0.1: "b"}
    assert read.jobs["a"][0].config["focus"] == {"version": "3.10"}


def test_a_bundles_key_leaves_settings_of_the_same_name_alone(tmp_path):
    text = "studies: {a: {sweep: {sd: {1: {noise.sd: 1}, 2: {noise: {sd: 2}}}}}}"
    assert [job.config["noise"]["sd"] for job in paper(tmp_path, text).jobs["a"]] == [1, 2]


@pytest.mark.parametrize("key", ["version", "studies.a.version"])
def test_an_override_picks_the_bundle_that_it_names(tmp_path, key):
    assert [job.config["n"] for job in paper(tmp_path, VERSIONS, f"{key}=3.10").jobs["a"]] == [310]
