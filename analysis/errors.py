"""The error that the command reports in a line or two, and checks that name the key at fault."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from analysis.stopping import interruption as interruption
from estimators.inputs import unknown


class StudyError(ValueError):
    """Something that the user can put right: a setting, a folder or their own function."""


@contextmanager
def blaming(key: str, unless: Collection[str] = ()) -> Iterator[None]:
    """Put the key in front of the message of any ValueError raised within the block.

    A message that already starts with this key, or with one in `unless`, is left as it is.
    """
    try:
        yield
    except ValueError as error:
        message = str(error)
        if not any(message.startswith((f"{k}:", f"{k}.")) for k in (key, *unless)):
            message = f"{key}: {message}"
        raise (type(error) if isinstance(error, StudyError) else StudyError)(message) from None


@contextmanager
def blaming_part(key: str, parts: Collection[str]) -> Iterator[None]:
    """Act as `blaming`, but give the whole dotted key to an error that names one of its `parts`."""
    with blaming(key):
        try:
            yield
        except ValueError as error:
            if str(error).partition(":")[0].partition(".")[0] in parts:
                raise StudyError(f"{key}.{error}") from None
            raise


def check_name(key: str, name: str) -> str:
    if not (name.strip() and name.isprintable() and len(name) <= 60):
        raise StudyError(f"{key}: a name is 1 to 60 printable characters, not {name[:70]!r}")
    return name


def mapping(key: str, value: Any, allowed: Collection[str] | None = None) -> dict[str, Any]:
    """Return a mapping's entries that are not null, and refuse any key that is not `allowed`."""
    if not isinstance(value, Mapping):
        raise StudyError(f"{key}: must be a mapping of keys to values, not {str(value)[:60]!r}")
    for name in value:
        if allowed is not None and name not in allowed:
            raise StudyError(f"{key}: the key {unknown(name, allowed)}")
    return {str(name): entry for name, entry in value.items() if entry is not None}
