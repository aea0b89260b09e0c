"""Import numba, which fails if it takes a plain folder named coverage for the coverage package."""

import importlib
import importlib.util
import sys

if (_spec := importlib.util.find_spec("coverage")) and not _spec.has_location:
    sys.modules["coverage"] = None  # type: ignore[assignment]
    importlib.import_module("numba")
    del sys.modules["coverage"]
