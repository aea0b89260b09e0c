"""Where, when and with what a result was made."""

import platform
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from typing import Any

_PACKAGES = (
    "smoothsim",
    "numpy",
    "numba",
    "pandas",
    "scipy",
    "sympy",
    "joblib",
    "hydra-core",
    "matplotlib",
)


def provenance(kind: str, command: str, **facts: Any) -> dict[str, Any]:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return {"kind": kind, "command": command, "time": now, **_surroundings(), **facts}


def package_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


@cache
def _surroundings() -> dict[str, Any]:
    machine = f"{platform.system()} {platform.machine()}"
    return {"git_commit": _git_commit(), "machine": machine, "versions": package_versions()}


def _git_commit() -> str | None:
    """Return the git commit of the working folder, which holds the user's experiment."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    except OSError:
        return None
