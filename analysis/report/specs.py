"""Check the description of a figure or a table, as a paper file or `Results.plot` gives it."""

from dataclasses import fields
from typing import Any

from analysis.errors import StudyError, mapping
from analysis.report.figures.charts import KINDS, Chart
from analysis.report.tables.pivot import Pivot
from estimators.inputs import one_of

_LISTS = ("y", "values", "rows", "columns", "panels", "difference")
_WORDS = {"kind": KINDS, "xscale": ("linear", "log"), "yscale": ("linear", "log")}


def read_chart(value: Any, key: str = "figure") -> Chart:
    chart = Chart(**_read(key, value, Chart))
    if (chart.kind == "heatmap") != (chart.by is not None):
        raise StudyError(f"{key}: kind: heatmap and `by`, its second key, go together")
    if chart.kind == "terms" and (chart.difference or not set(chart.y) <= {"bias", "bias_refined"}):
        raise StudyError(f"{key}: kind: terms shows bias or bias_refined, of one estimator a panel")
    return chart


def read_pivot(value: Any, key: str) -> Pivot:
    settings = _read(key, value, Pivot)
    if not settings.get("values"):
        raise StudyError(f"{key}.values: list the measures to show, such as [bias, mse]")
    return Pivot(**settings)


def _read(key: str, value: Any, kind: type) -> dict[str, Any]:
    settings = mapping(key, value, [field.name for field in fields(kind)])
    for name, entry in settings.items():
        where = f"{key}.{name}"
        if name in _LISTS:
            settings[name] = [
                str(item) for item in (entry if isinstance(entry, list | tuple) else [entry])
            ]
        elif name in _WORDS:
            settings[name] = one_of(where, entry, _WORDS[name])
        elif name == "where":
            settings[name] = mapping(where, entry)
        elif name == "labels":
            settings[name] = {old: str(new) for old, new in mapping(where, entry).items()}
        elif name == "width" and isinstance(entry, str):
            settings[name] = one_of(where, entry, ("single", "double"))
        elif name in ("width", "height", "scale"):
            least, most = (1e-300, 1e300) if name == "scale" else (1, 40)
            if not isinstance(entry, int | float) or not least <= entry <= most:
                wanted = "a positive number" if name == "scale" else "from 1 to 40 inches"
                raise StudyError(f"{where}: must be {wanted}, not {entry!r}")
        elif name != "theory":
            settings[name] = str(entry)
    return settings
