"""How functions are compiled, and where the machine code is kept."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import is_jitted
from numpy.typing import NDArray
from platformdirs import user_cache_path

Floats = NDArray[Any]
Index = int | np.integer[Any]
Integers = NDArray[np.int64]
Indices = NDArray[np.uint32]
"""Unsigned, so that compiled code need not allow for counting from the end."""
Booleans = NDArray[np.bool_]
Size = tuple[int, ...]
F = TypeVar("F", bound=Callable[..., Any])

# NaN marks a failed fit, so the fastmath flags that assume its absence stay off.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "nsz"}, "no_cfunc_wrapper": True}


def source_digest(*paths: Path) -> str:
    """A digest of Python files, and of all those within folders."""
    return hashlib.sha256("".join(map(_digest, paths)).encode()).hexdigest()[:16]


@cache
def _digest(path: Path) -> str:
    files = sorted(path.rglob("*.py")) if path.is_dir() else [path]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def compiled(function: F, **options: Any) -> F:
    """Compile on first use, cache the result on disk, and run without the GIL.

    numba does not notice when a callee in another file changes. So the cache folder is named after
    this package, and after the files of the compiled functions that the function's module imports.
    """
    imported = [value.py_func for value in function.__globals__.values() if is_jitted(value)]
    files = {Path(callee.__code__.co_filename) for callee in imported}
    dispatcher = numba.njit(nogil=True, **_OPTIONS | options)(function)
    previous = numba.config.CACHE_DIR
    root = Path(previous or user_cache_path("smoothsim"))
    folder = root / source_digest(Path(__file__).parent, *sorted(files))
    numba.config.CACHE_DIR = str(folder)
    try:
        # With no folder to write to, numba raises, or picks one whose code could go stale.
        with suppress(RuntimeError):
            stored = _ForgivingCache(function)
            if Path(stored.cache_path).is_relative_to(folder):
                dispatcher._cache = stored
    finally:
        numba.config.CACHE_DIR = previous
    return dispatcher


class _ForgivingCache(FunctionCache):
    """A cache whose damaged files, or full disk, cost only a compilation."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(sig, data)


def reduction(function: F) -> F:
    """Compile a function whose sums may be reordered, so that they use vector instructions."""
    return compiled(function, fastmath={"contract", "nsz", "reassoc"})


def inlined(function: F) -> F:
    """Compile as part of each caller, so that loops with constant bounds unroll into registers."""
    return numba.njit(inline="always", **_OPTIONS)(function)


def size(count: int) -> Size:
    """Make `count` a constant of the compiled code, which reads it as the tuple's length."""
    return (0,) * count
