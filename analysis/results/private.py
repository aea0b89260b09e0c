"""The subfolder `private/`, for all that holds or shows the rows of a user's data.

Whoever names a file passes it through `place`, and from then on its name alone says whether it is
private. The rest of a run folder can be published, and opens without this subfolder.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from analysis.errors import StudyError
from analysis.results.files import write_files

PRIVATE = "private"
CALIBRATION = "calibration.npz"
NOT_STORED = "the message is not stored, as it may quote the data"
_GITIGNORE = "# These files hold or show the data, so git leaves them out.\n*\n"


class NoPrivateFilesError(StudyError):
    """Samples or pictures of the data were wanted from a folder that has lost its `private/`."""

    def __init__(self) -> None:
        super().__init__(
            f"samples and pictures of the data need the run's {PRIVATE}/ folder, which is missing "
            "or incomplete. To rebuild it from the data file, run the study again"
        )


def has_data(config: Mapping[str, Any]) -> bool:
    """Say whether a study's settings name a user's data."""
    return config.get("data") is not None


def place(name: str, shows_data: bool) -> str:
    """Return the path of a file within its run folder."""
    return f"{PRIVATE}/{name}" if shows_data else name


def is_private(name: str) -> bool:
    """Say whether a path within a run folder is a private one."""
    return name.startswith(f"{PRIVATE}/")


def guard(folder: Path) -> None:
    """Make a run folder's `private/` with its .gitignore, before anything goes into it."""
    if not (path := folder / PRIVATE / ".gitignore").exists():
        write_files({path: _GITIGNORE})


def withheld(message: str) -> str:
    """Return what may be stored of an error in a study with data: whose error it is.

    Examples
    --------
    >>> withheld("data.y: has 3.7, which no bernoulli outcome gives")
    'data.y: the message is not stored, as it may quote the data'
    """
    opening = re.match(r"[^\s:]+( raised \w+)?: ", message)
    return (opening[0] if opening else "") + NOT_STORED


def notice(folder: Path) -> str:
    """Return the lines that tell the user where in a folder the data are, if it has any."""
    lines = ""
    signs = f"{PRIVATE}/.gitignore", f"{PRIVATE}/{CALIBRATION}"
    if found := sorted({path.parent for sign in signs for path in folder.rglob(sign)}):
        where = f"{found[0]}"
        if len(found) > 1:
            where = f"all {len(found)} folders named {PRIVATE} within {folder}"
        lines += f"Private, with the data, and not for publishing: {where}\n"
    # A folder of format 2 has its data among the results.
    if older := sorted({path.parent for path in folder.rglob(CALIBRATION)}.difference(found)):
        more = f" (and {len(older) - 1} more)" if len(older) > 1 else ""
        lines += (
            f"{older[0]}{more} is from an earlier smoothsim, which put the data among the results, "
            "figures and report. To publish, run the study into a new folder.\n"
        )
    return lines
