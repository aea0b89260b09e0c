"""How functions are compiled by numba, and where the machine code is kept.

What Python calls is `compiled`. What only compiled code calls is a `helper`, which may be
`inlined` or `spliced`.
"""

import hashlib
import os
import platform
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numba
from llvmlite import binding
from numba.extending import intrinsic, is_jitted, register_jitable
from platformdirs import user_cache_path

from estimators.compiling import with_room_for_frames

Size = tuple[int, ...]
F = TypeVar("F", bound=Callable[..., Any])

OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "nsz"}}
"""NaN marks a failed fit, so the fast-math flags that assume its absence stay off."""

_PACKAGE = Path(__file__).parent
_ALWAYS_READ = _PACKAGE / "fast", _PACKAGE / "kernels.py", Path(__file__)
"""Any compiled function may take constants from these."""

_PROSE = re.compile(r'^ *"""(?s:.*?)"""|("(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])*\')|#.*', re.M)
"""A docstring, a string (which is kept, as it may hold a #) or a comment."""

_HELPERS: set[int] = set()
"""The identities of the plain functions that compiled code can call."""


def source_digest(*paths: Path) -> str:
    """Return a digest of Python files, and of all those in folders. Comments do not count."""
    return hashlib.sha256("".join(map(_digest, paths)).encode()).hexdigest()[:16]


@cache
def _digest(path: Path) -> str:
    files = sorted(path.rglob("*.py")) if path.is_dir() else [path]
    code = "\n".join(_PROSE.sub(r"\1", file.read_text("utf-8")) for file in files)
    lines = filter(None, map(str.rstrip, code.splitlines()))
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


@cache
def _processor() -> str:
    """Return a short name for the kind of processor that numba compiles for.

    Nodes that share a home folder must not share files. numba numbers them as they are saved, so
    a node could be handed code with instructions that it lacks.
    """
    kind = [platform.machine(), numba.__version__, binding.get_host_cpu_name()]
    kind += [os.environ.get(f"NUMBA_{key}", "") for key in ("CPU_NAME", "CPU_FEATURES")]
    return hashlib.sha256(" ".join([*kind, *processor_features()]).encode()).hexdigest()[:8]


def processor_features() -> list[str]:
    """Return LLVM's names for the instructions that this processor has."""
    with suppress(RuntimeError):  # LLVM cannot list the features of every processor.
        return [name for name, is_there in binding.get_host_cpu_features().items() if is_there]
    return []


def compiled(function: F, **options: Any) -> F:
    """Compile on first use, cache the result on disk, and run without the GIL.

    numba does not notice when a callee in another file changes. So the cache folder is named after
    the code of the compiled functions that the function's module imports.
    """
    files = _callee_files(function.__globals__, set())
    dispatcher = numba.njit(nogil=True, **OPTIONS | options)(function)
    if is_jitted(dispatcher):
        dispatcher.compile = partial(with_room_for_frames, dispatcher.compile)
    previous = numba.config.CACHE_DIR
    root = Path(previous or user_cache_path("smoothsim"))
    folder = root / f"{source_digest(*_ALWAYS_READ, *sorted(files))}-{_processor()}"
    numba.config.CACHE_DIR = str(folder)
    # The function runs uncached if there is no folder to write to, or numba's cache has changed.
    with suppress(Exception):
        from estimators.code_cache import ForgivingCache

        stored = ForgivingCache(function)
        if Path(stored.cache_path).is_relative_to(folder):  # In any other, code could go stale.
            dispatcher._cache = stored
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


def reduction(function: F) -> F:
    """Compile a function whose sums may be reordered, so that they use vector instructions."""
    return compiled(function, fastmath=OPTIONS["fastmath"] | {"reassoc"})


def helper(function: F, **options: Any) -> F:
    """Let compiled code call a function. To Python it stays plain."""
    _HELPERS.add(id(function))
    return register_jitable(**OPTIONS | options)(function)


def inlined(function: F) -> F:
    """Make a helper that is written out in each caller, where the caller's constants apply."""
    return helper(function, forceinline=True)


def spliced(function: F) -> F:
    """Make a helper whose text is put into its caller before either is compiled.

    Each layer of helpers optimises all the code beneath it again. So splicing a short one that
    stands above long loops saves that much time to compile.
    """
    return numba.njit(inline="always", **OPTIONS)(function)


def _marker(*attributes: str) -> Any:
    """Make a function that does nothing when run, but tells LLVM how to treat its caller."""

    def generate(_: Any, builder: Any, *__: Any) -> None:
        for attribute in attributes:
            builder.function.attributes.add(attribute)

    return intrinsic(lambda _: (numba.void(), generate))


unroll_in_caller = _marker("minsize", "optsize")
"""Leave this helper's loops as they are until it is inlined, when their counts are known.

Otherwise they are optimised for any count, and no longer unroll. That costs a third of the speed of
the sums.
"""
never_inline = _marker("noinline")
"""Keep one copy of this function's loops, where each call would else be compiled anew."""


def size(count: int) -> Size:
    """Make `count` a constant of the compiled code, which reads it as the tuple's length."""
    return (0,) * count
