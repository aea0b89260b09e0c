"""A finding as a record: its kind, and its numbers with their cells and errors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import compress
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from analysis.report.rows import sharpest

Cell = Mapping[str, Any]
"""A row of the summary or of the integrals, or just the keys that several rows share."""


class Number(NamedTuple):
    """One row of findings.csv. A `measure` that is a column of results has that column's value."""

    cell: Cell
    measure: str
    value: float
    mcse: float = np.nan
    against: Cell = MappingProxyType({})
    """The other cell, if the number compares two."""
    rows: pd.DataFrame = pd.DataFrame()
    """The cells, if the number counts or sums up several."""


@dataclass
class Finding:
    """`wording.Sentence` has a method for each kind, whose arguments are the roles."""

    kind: str
    roles: dict[str, list[Number]] = field(default_factory=dict)
    unjudged: list[tuple[Cell, str]] = field(default_factory=list)
    """The rivals that could not be judged, each with the reason."""
    note: str = ""
    """A word or a sentence that no number gives, such as a flag or a source."""

    @property
    def subjects(self) -> list[Number]:
        """The numbers whose cells say where the finding holds."""
        roles = ("values", "leaders", "beaten", "close", "tried")
        return [number for role in roles for number in self.roles.get(role, ())]


def cells_of(rows: pd.DataFrame) -> list[Cell]:
    return [dict(zip(rows.columns, row)) for row in rows.to_numpy(object)]


def numbers(rows: pd.DataFrame, measure: str) -> list[Number]:
    """Return a measure in each row: its refined value, under that name, where there is one."""
    refined = f"{measure}_refined"
    return [
        Number(cell, measure if np.isnan(cell.get(refined, np.nan)) else refined, value, error)
        for cell, value, error in zip(cells_of(rows), *sharpest(rows, measure))
    ]


def of_all(rows: pd.DataFrame, measure: str = "cells", value: float | None = None) -> list[Number]:
    """Return one number that sums up the rows, which is their count unless it is given."""
    shared = {}
    if len(table := rows.to_numpy(object)):
        shared = dict(compress(zip(rows.columns, table[0]), (table == table[0]).all(axis=0)))
    return [Number(shared, measure, len(rows) if value is None else value, rows=rows)]
