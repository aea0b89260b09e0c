"""The fits of slow curves, kept in the run folder so that no later study need make them again.

Each curve has a folder `fits/KEY`, where KEY is a digest of all that its fits depend on. A file
there holds a run of replications, and is named FIRST-STOP.npz.
"""

import json
import re
import shutil
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from analysis.results.files import write_files
from sim.engine.curve_fits import CurveFits

FITS = "fits"
MOST_BYTES = 2 * 10**9
_WAITING_BYTES = 2**24


class _File(NamedTuple):
    first: int
    stop: int
    path: Path


class FitStore:
    """Reads from its own run folder and from others, and writes to its own alone.

    Parameters
    ----------
    nearby : iterable of Path
        Folders that hold other runs or sweeps.
    """

    def __init__(self, folder: Path, nearby: Iterable[Path]) -> None:
        self.own, self.nearby = folder / FITS, list(nearby)
        self._shelves: dict[str, _Shelf] = {}
        self._others: list[Path] | None = None
        self._room = MOST_BYTES - sum(path.stat().st_size for path in self.own.glob("*/*.npz"))

    def read(self, key: str, first: int, stop: int) -> CurveFits | None:
        """As many of these replications as are stored, from the first on."""
        return self._shelf(key).read(first, stop)

    def add(self, key: str, fits: CurveFits) -> None:
        """Fits from another folder are added too, so that this one does not depend on it."""
        shelf = self._shelf(key)
        new = fits.between(shelf.first_lacking(fits.first), fits.stop)
        if new.first < new.stop and new.nbytes < self._room:
            if shelf.waiting and shelf.waiting[-1].stop != new.first:
                self._room -= shelf.save()
            shelf.waiting.append(new)
            shelf.waiting_bytes += new.nbytes
            self._room -= new.nbytes

    def is_due(self) -> bool:
        return sum(shelf.waiting_bytes for shelf in self._shelves.values()) > _WAITING_BYTES

    def save(self) -> None:
        for shelf in self._shelves.values():
            self._room -= shelf.save()

    def forget(self, key: str) -> None:
        """Remove a curve's fits from every folder, so that none can hand them back later."""
        for store in self.own, *self._other_stores():
            self._remove(store / key)
        self._shelves.pop(key, None)

    def keep_only(self, keys: set[str]) -> None:
        """Make room by removing this folder's fits from an earlier engine or function."""
        for path in self.own.glob("*"):
            if path.name not in keys and re.fullmatch("[0-9a-f]{32}", path.name):
                self._remove(path)

    def _remove(self, folder: Path) -> None:
        if folder.parent == self.own:
            self._room += sum(file.path.stat().st_size for file in _files(folder))
        shutil.rmtree(folder, ignore_errors=True)

    def _shelf(self, key: str) -> "_Shelf":
        if key not in self._shelves:
            others = [store / key for store in self._other_stores()]
            self._shelves[key] = _Shelf(self.own / key, others)
        return self._shelves[key]

    def _other_stores(self) -> list[Path]:
        if self._others is None:
            patterns = f"*/{FITS}", f"*/*/{FITS}"
            found = {path for near in self.nearby for one in patterns for path in near.glob(one)}
            self._others = sorted(found - {self.own})
        return self._others


class _Shelf:
    """The files of one curve."""

    def __init__(self, folder: Path, others: list[Path]) -> None:
        self.folder, self.own = folder, _files(folder)
        self.borrowed = [file for other in others for file in _files(other)]
        self.waiting: list[CurveFits] = []
        self.waiting_bytes = 0
        self._open: CurveFits | None = None

    def read(self, first: int, stop: int) -> CurveFits | None:
        parts = []
        while first < stop and (found := self._holding(first)):
            parts.append(found.between(first, stop))
            first = parts[-1].stop
        return CurveFits.joined(parts) if parts else None

    def first_lacking(self, replication: int) -> int:
        """The first from this one on that is not in the run's own folder."""
        for file in self.own:
            if file.first <= replication < file.stop:
                replication = file.stop
        return replication

    def save(self) -> int:
        """Write what waits. Returns how many more bytes the file takes than the numbers did."""
        if not self.waiting:
            return 0
        fits, numbers = CurveFits.joined(self.waiting), self.waiting_bytes
        self.waiting, self.waiting_bytes = [], 0
        file = _File(fits.first, fits.stop, self.folder / f"{fits.first}-{fits.stop}.npz")
        write_files({file.path: partial(_write, fits)})
        self.own = sorted([*self.own, file])
        return file.path.stat().st_size - numbers

    def _holding(self, replication: int) -> CurveFits | None:
        if self._open and self._open.first <= replication < self._open.stop:
            return self._open
        for files in self.own, self.borrowed:
            for file in [one for one in files if one.first <= replication < one.stop]:
                self._open = _read(file)
                if self._open:
                    return self._open
                files.remove(file)
                if files is self.own:
                    file.path.unlink(missing_ok=True)
        return None


def _files(folder: Path) -> list[_File]:
    names = ((re.fullmatch(r"(\d+)-(\d+)", path.stem), path) for path in folder.glob("*.npz"))
    return sorted(_File(int(name[1]), int(name[2]), path) for name, path in names if name)


def _write(fits: CurveFits, file: BinaryIO) -> None:
    arrays: dict[str, Any] = fits.values
    np.savez(file, index=json.dumps([fits.first, fits.stop, fits.failure]), **arrays)


def _read(file: _File) -> CurveFits | None:
    """None if the file is gone or damaged, which its checksums show."""
    with (
        suppress(OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile),
        file.path.open("rb") as opened,
        np.load(opened, allow_pickle=False) as stored,
    ):
        first, stop, failure = json.loads(str(stored["index"]))
        values = {key: stored[key] for key in stored.files if key != "index"}
        if (first, stop) == (file.first, file.stop):
            return CurveFits(first, stop, values, failure and tuple(failure))
    return None
