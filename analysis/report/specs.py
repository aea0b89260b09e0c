"""Check the description of a figure or a table, as a paper file or `Results.plot` gives it."""

from dataclasses import fields
from typing import Any

from analysis.errors import StudyError, mapping
from estimators.inputs import one_of

_LISTS = ("y", "values", "rows", "columns", "panels", "difference")
_KINDS = ("points", "terms", "model", "heatmap")
_WORDS = {"kind": _KINDS, "xscale": ("linear", "log"), "yscale": ("linear", "log")}


def read_fields(key: str, value: Any, kind: type) -> dict[str, Any]:
    """Checked values for the fields of a `Chart` or a `Pivot`."""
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
