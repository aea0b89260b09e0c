"""A user's own estimator: finding it, and calling it."""

import hashlib
import inspect
import json
import pkgutil
import sys
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from estimators.compiled import Floats
from sim.user.code import Module, content_of, reached_modules

RETURNED = ("value", "se", "lower", "upper", "h")


@dataclass(frozen=True, eq=False)
class UserFunction:
    function: Callable[..., Any]
    params: dict[str, Any]
    takes_rng: bool
    name: str
    modules: dict[str, Module]
    """The one that defines it, and the user's others that it or its params reach."""
    state: str | None
    """A digest of its code as it is loaded, and of the values that it has captured."""

    @property
    def digest(self) -> str:
        """Of its modules. Their order, and where they lie, do not matter."""
        sources = sorted(module.source for module in self.modules.values())
        return hashlib.sha256(b"\0".join(sources)).hexdigest()

    def __call__(
        self, x: Floats, y: Floats, at: Floats, h: float | None, rng: Callable[[], Any]
    ) -> dict[str, Floats]:
        """Call it on copies, which it is free to spoil. Returns those of RETURNED that it gave."""
        extra = {"rng": rng()} if self.takes_rng else {}
        try:
            result = self.function(x.copy(), y.copy(), at.copy(), h, **self.params, **extra)
        except SystemExit as stop:
            raise RuntimeError(f"it called sys.exit({stop.code!r})") from stop
        if result is None or isinstance(result, tuple):
            kind = "None" if result is None else "a tuple"
            raise ValueError(f"it returned {kind}, not an array or a mapping with value and se")
        if not isinstance(result, Mapping):
            result = {"value": result}
        if "value" not in result or not set(result) <= set(RETURNED):
            raise ValueError(
                f"it returned the keys {list(result)}, not value and any of {RETURNED[1:]}"
            )
        arrays = {key: np.asarray(entry, dtype=float).ravel() for key, entry in result.items()}
        for key, array in arrays.items():
            if len(array) != len(at) and not (key == "h" and len(array) == 1):
                raise ValueError(f"it returned {len(array)} of {key} for {len(at)} points")
        if np.any(arrays.get("se", 0) < 0):
            raise ValueError("it returned a negative se")
        if np.any(arrays.get("lower", -np.inf) > arrays.get("upper", np.inf)):
            raise ValueError("it returned an interval whose lower end is above its upper")
        return arrays


def load_function(target: Any, params: dict[str, Any]) -> UserFunction:
    """Resolve `module.function`, looking in the working folder too, and check its signature."""
    function = target
    if not callable(target):
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        try:
            function = pkgutil.resolve_name(str(target))
        except (Exception, SystemExit) as error:
            raise ValueError(f"cannot load {target}: {type(error).__name__}: {error}") from None
    try:
        signature = inspect.signature(function)
        takes_rng = "rng" in signature.parameters
        signature.bind("x", "y", "at", "h", **params, **({"rng": None} if takes_rng else {}))
    except TypeError as error:
        raise ValueError(f"cannot be called as f(x, y, at, h, **params): {error}") from None

    inner = getattr(function, "func", function)
    module = inspect.getmodule(inner)
    name = (
        f"{getattr(module, '__name__', '')}.{getattr(inner, '__qualname__', type(inner).__name__)}"
    )
    content, arguments = content_of(function), content_of(params)
    named = [] if callable(target) else [str(target).replace(":", ".").rpartition(".")[0]]
    modules = reached_modules(module, [*named, *content.modules, *arguments.modules])
    name = name if callable(target) else target
    return UserFunction(function, params, takes_rng, name, modules, content.digest)


def described(params: dict[str, Any]) -> dict[str, Any]:
    """Params as config.yaml can hold them. What it cannot hold goes by its type and a digest."""
    plain = {}
    for name, value in params.items():
        value = value.item() if isinstance(value, np.generic) else value
        try:
            plain[name] = json.loads(json.dumps(value))
        except (TypeError, ValueError):
            plain[name] = f"<{type(value).__name__} {content_of(value).digest or uuid.uuid4().hex}>"
    return plain
