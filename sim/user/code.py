"""The code and data behind a user's function: what to digest, and what to send to workers."""

import ast
import dis
import hashlib
import importlib.abc
import importlib.util
import inspect
import io
import pickle
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

_OURS = ("analysis", "conf", "estimators", "sim")
_LIBRARIES = {Path(sysconfig.get_path(kind)) for kind in ("stdlib", "platstdlib")}


class Module(NamedTuple):
    path: str
    source: bytes


def _is_users(name: str, path: str | None) -> bool:
    """Whether a module is neither smoothsim's, nor Python's, nor installed."""
    return (
        path is not None
        and name.split(".")[0] not in _OURS
        and not {"site-packages", "dist-packages"} & set(Path(path).parts)
        and _LIBRARIES.isdisjoint(Path(path).parents)
    )


def _is_users_module(module: Any) -> bool:
    """The interactive session, which has no file, is the user's too."""
    name = getattr(module, "__name__", "")
    return name == "__main__" or _is_users(name, getattr(module, "__dict__", {}).get("__file__"))


def reached_modules(home: ModuleType | None, others: Iterable[str]) -> dict[str, Module]:
    """A function's own module, and each of the user's that it or the `others` may import.

    Imports are read from the source, so those inside functions count, and none is run.
    """
    found: dict[str, Module] = {}
    waiting, seen = list(others), set()
    home_package = getattr(home, "__name__", "").split(".")[0]
    if home and (path := Path(getattr(home, "__file__", None) or "")).is_file():
        found[home.__name__] = Module(str(path), path.read_bytes())
        waiting += [home.__name__, *_imports(found[home.__name__], home.__package__ or "")]
    while waiting:
        if (name := waiting.pop()) in seen or not name:
            continue
        seen.add(name)
        package = name.split(".")[0]
        if not (
            _is_users(name, _path(_find(package)))
            or (package == home_package and package not in _OURS)
        ):
            continue
        waiting.append(name.rpartition(".")[0])
        if name not in found and (spec := _find(name)) and (file := _path(spec)):
            found[name] = Module(file, Path(file).read_bytes() if Path(file).is_file() else b"")
            waiting += _imports(found[name], spec.parent or "")
    return found


def _path(spec: ModuleSpec | None) -> str | None:
    """A module's file. A package that is a plain folder counts as having an empty __init__.py."""
    if spec is None or spec.has_location:
        return spec.origin if spec else None
    folders = spec.submodule_search_locations or []
    return next((str(Path(folder, "__init__.py")) for folder in folders), None)


def _find(name: str) -> ModuleSpec | None:
    """Where a module is, without importing its package."""
    parent, _, last = name.rpartition(".")
    with suppress(ImportError, ValueError):
        if not parent or name in sys.modules:
            return importlib.util.find_spec(name)
        package = _find(parent)
        spec = package and PathFinder.find_spec(
            last, list(package.submodule_search_locations or [])
        )
        if spec:
            spec.name = name
        return spec
    return None


def _imports(importer: Module, package: str) -> Iterator[str]:
    """Every name that may be a module which it imports."""
    try:
        nodes = ast.walk(ast.parse(importer.source))
    except (SyntaxError, ValueError):  # A compiled extension, or a module that cannot run.
        return
    for node in nodes:
        with suppress(ImportError):
            match node:
                case ast.Import(names=names):
                    yield from (alias.name for alias in names)
                case ast.ImportFrom(module=module, level=level, names=names):
                    base = importlib.util.resolve_name("." * level + (module or ""), package)
                    yield from (base, *(f"{base}.{alias.name}" for alias in names))
                case ast.Call(func=function, args=[first, *_]):
                    if not ast.unparse(function).endswith(("import_module", "__import__")):
                        continue
                    if isinstance(first, ast.Constant):
                        yield importlib.util.resolve_name(str(first.value), package)
                    else:  # The name is worked out as it runs, so any neighbour may be meant.
                        yield from _neighbours(Path(importer.path), package)


def _neighbours(path: Path, package: str) -> Iterator[str]:
    """The modules in a file's folder, and in the folders just within that."""
    for file in (*path.parent.glob("*.py"), *path.parent.glob("*/*.py")):
        parts = file.relative_to(path.parent).with_suffix("").parts
        if all(part.isidentifier() and not part.startswith("__") for part in parts):
            yield ".".join(filter(None, [package, *parts]))


class Content(NamedTuple):
    digest: str | None
    """None if the value cannot be pickled."""
    modules: set[str]
    """The user's modules that it refers to."""
    is_sure: bool
    """Whether it has a digest, and each of the user's functions in it has a source file."""


def content_of(value: Any) -> Content:
    """A digest of a whole value, with the code and the captured values of the user's functions."""
    buffer = io.BytesIO()
    describer = _Describer(buffer)
    try:
        describer.dump(value)
    except Exception:  # Pickling runs the user's code, which may raise anything.
        return Content(None, describer.modules, False)
    digest = hashlib.sha256(buffer.getbuffer()).hexdigest()[:16]
    return Content(digest, describer.modules, describer.all_have_files)


class _Describer(pickle.Pickler):
    """Pickles stand-ins for what has no pickle, or one that differs from process to process."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=4)
        self.fast = True  # The bytes must not depend on which equal objects are the same object.
        self.modules: set[str] = set()
        self.all_have_files = True
        self._entered: set[Any] = set()

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return value.__name__
        if callable(value) and not isinstance(value, FunctionType):
            value = getattr(value, "__dict__", {}).get("__wrapped__", value)  # As numba's are.
        if not isinstance(value, FunctionType | type):
            return None
        name, module = f"{value.__module__}.{value.__qualname__}", inspect.getmodule(value)
        if value in self._entered or (module and not _is_users_module(module)):
            return name
        self._entered.add(value)
        self.modules.add(str(value.__module__))
        is_generated = str(value.__module__).startswith("namedtuple_")
        self.all_have_files &= hasattr(module, "__file__") or is_generated
        if isinstance(value, type):
            return name, [entry for entry in vars(value).values() if inspect.isfunction(entry)]
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__code__, value.__defaults__, value.__kwdefaults__, captured, _globals(value)


def _globals(function: FunctionType) -> list[Any]:
    """The global values that a function names, in its own module and in the user's others.

    A module's lists and mappings are left to its source, since they often serve as caches. So are
    the values that the function itself assigns to, such as a count of its calls.
    """
    names = dict.fromkeys(_names(function.__code__))
    for step in dis.get_instructions(function) if "__file__" in function.__globals__ else ():
        if step.opname == "STORE_GLOBAL":
            names.pop(step.argval, None)
    spaces = [function.__globals__]
    named = (function.__globals__.get(name) for name in names)
    spaces += [vars(m) for m in named if isinstance(m, ModuleType) and _is_users_module(m)]
    return [
        space[name]
        for space in spaces
        for name in names
        if name in space and not ("__file__" in space and isinstance(space[name], list | dict))
    ]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


@dataclass(frozen=True, eq=False)
class Parcel(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    """A pickled value, with the modules from the working folder that it may import as it runs."""

    pickled: bytes
    modules: dict[str, Module]

    def open(self) -> Any:
        """The value. From now on, this process imports those modules from the parcel."""
        sys.meta_path[:] = [self, *(f for f in sys.meta_path if not isinstance(f, Parcel))]
        for name in self.modules:
            sys.modules.pop(name, None)
        return pickle.loads(self.pickled)

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return importlib.util.spec_from_loader(name, self) if name in self.modules else None

    def get_filename(self, name: str) -> str:
        return self.modules[name].path

    def get_data(self, path: str) -> bytes:
        return dict(self.modules.values()).get(path) or b""


def pack(value: Any, reached: dict[str, Module]) -> Parcel:
    """Pickle with the code of the modules in the working folder, which remote workers lack."""

    def is_local(name: str, path: str | None) -> bool:
        return (
            name not in ("__main__", "__mp_main__")
            and _is_users(name, path)
            and Path(str(path)).suffix == ".py"
            and Path(str(path)).is_relative_to(Path.cwd())
        )

    loaded = [
        module
        for name, module in list(sys.modules.items())
        if is_local(name, getattr(module, "__dict__", {}).get("__file__"))
        and module.__name__ == name
    ]
    for module in loaded:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickled = cloudpickle.dumps(value)
    finally:
        for module in loaded:
            cloudpickle.unregister_pickle_by_value(module)
    return Parcel(pickled, {name: m for name, m in reached.items() if is_local(name, m.path)})
