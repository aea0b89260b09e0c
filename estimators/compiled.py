"""How functions are compiled, and where the machine code is kept.

What Python calls is `compiled`, or `in_place` if it makes no array. What only compiled code calls
is a `helper`: `inlined` if its loops are to unroll, or `allocating` if it makes arrays.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import is_jitted
from numpy.typing import NDArray
from platformdirs import user_cache_path

from estimators.code_generation import FAST_MATH, LinkingFirst, offer_to_compiled_code

Floats = NDArray[Any]
Index = int | np.integer[Any]
Integers = NDArray[np.int64]
Indices = NDArray[np.uint32]
"""Unsigned, so that compiled code need not allow for counting from the end."""
Booleans = NDArray[np.bool_]
Size = tuple[int, ...]
F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {
    "error_model": "numpy",
    "fastmath": FAST_MATH,
    "nogil": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": LinkingFirst,
}
_HELPERS: set[int] = set()
"""The identities of the plain functions that compiled code can call."""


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
    files = _callee_files(function.__globals__, set())
    dispatcher = numba.njit(**_OPTIONS | options)(function)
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


def _callee_files(names: dict[str, Any], found: set[Path]) -> set[Path]:
    """Add the files of the compiled functions that a module imports, directly or through others."""
    for value in names.values():
        if is_jitted(value) or id(value) in _HELPERS:
            plain = getattr(value, "py_func", value)
            if (file := Path(plain.__code__.co_filename)) not in found:
                found.add(file)
                _callee_files(plain.__globals__, found)
    return found


class _ForgivingCache(FunctionCache):
    """A cache whose damaged files, or full disk, cost only a compilation."""

    has_missed = False

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            found = super().load_overload(sig, target_context)
            # Two processes that save different versions of a function may pick the same file.
            return found if found and found.signature.args == tuple(sig) else None
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        _ForgivingCache.has_missed = True
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(sig, data)


def has_compiled() -> bool:
    """Whether this process has had to compile anything, and so is likely to compile more."""
    return _ForgivingCache.has_missed


def reduction(function: F) -> F:
    """Compile a function whose sums may be reordered, so that they use vector instructions."""
    return compiled(function, fastmath=FAST_MATH | {"reassoc"})


def in_place(function: F) -> F:
    """Compile a function that makes no array, and so need not count references to any."""
    return compiled(function, _nrt=False)


def helper(function: F, always_inline: bool = False, makes_arrays: bool = False) -> F:
    """Compile a function as part of each caller, and not by itself. To Python it stays plain."""
    offer_to_compiled_code(function, lambda *_: function, always_inline, makes_arrays)
    _HELPERS.add(id(function))
    return function


def inlined(function: F) -> F:
    """A helper that is always written out, so that loops with constant bounds unroll."""
    return helper(function, always_inline=True)


def allocating(function: F) -> F:
    """A helper that makes or returns arrays, and so must count references to them."""
    return helper(function, makes_arrays=True)


def interpreted(function: F) -> F:
    """A compiled function as Python runs it, for work that takes less time than compiling does."""
    plain: Any = getattr(function, "py_func", function)
    called = {name: plain.__globals__.get(name) for name in plain.__code__.co_names}
    own = {name: interpreted(callee) for name, callee in called.items() if is_jitted(callee)}
    return FunctionType(plain.__code__, plain.__globals__ | own)  # type: ignore[return-value]


@cache
def keep_freed_memory() -> None:
    """Make glibc keep freed memory, so that the next step need not fault it in again.

    Once it has freed one large block, it keeps up to twice that much.
    """
    np.empty(30 * 2**20, np.uint8)


def size(count: int) -> Size:
    """Make `count` a constant of the compiled code, which reads it as the tuple's length."""
    return (0,) * count
