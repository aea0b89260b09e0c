"""Every replication's estimates in long form: a Parquet data set with one file for each chunk."""

import json
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from analysis.results.estimates import ESTIMATES, file_name
from analysis.results.files import remove, write_files
from sim.data.streams import chunk_length
from sim.engine.chunks import Chunk
from sim.running.checks import agree
from sim.study.cells import Cells
from sim.summary.frames import labels
from sim.user.basis import Inputs

_GROUP_ROWS = 500_000


def most_kept(folder: Path) -> int:
    """Return the most replications whose estimates a run folder keeps at any n."""
    most, paths = 0, sorted((folder / ESTIMATES).glob("n*-*.parquet"))
    for last in {path.name.partition("-")[0]: path for path in paths}.values():
        with suppress(OSError, ValueError, KeyError, IndexError), pq.ParquetFile(last) as file:
            most = max(most, file.read(["replication"])["replication"][-1].as_py() + 1)
    return most


class KeptEstimates:
    """The files of one n. Like the checkpoint, they hold the longest run that the folder has seen.

    `key` names the study, the engine and the state of users' functions. Files written under another
    key, or from `inputs` that have since changed, are out of date. With `afresh`, all are.
    """

    def __init__(self, folder: Path, cells: Cells, key: str, inputs: Inputs, afresh: bool) -> None:
        self.folder, self.cells, self.key = folder / ESTIMATES, cells, key.encode()
        self.inputs = inputs
        self._counts: dict[int, int] = {}
        for path in self.folder.glob(file_name(cells.n, None)):
            if name := re.fullmatch(r"n\d+-(\d{9,})", path.stem):
                with suppress(OSError, ValueError):
                    stored = pq.read_metadata(path)
                    notes = stored.metadata or {}
                    may_serve = not afresh and notes.get(b"smoothsim") == self.key
                    if may_serve and inputs.accept(json.loads(notes[b"inputs"])):
                        self._counts[int(name[1])] = stored.num_rows // len(cells)
                        continue
                remove(path)

    def has_whole(self, chunks: int) -> bool:
        return all(self._counts.get(k) == chunk_length(self.cells.n) for k in range(chunks))

    def add(self, chunk: Chunk) -> None:
        """Store a chunk, unless as much of it is stored already."""
        if chunk.index in self._counts and not self._agrees(chunk):
            # A user's estimator has changed, so what follows is out of date too.
            for index in [index for index in self._counts if index >= chunk.index]:
                remove(self._path(index))
                del self._counts[index]
        if chunk.count > self._counts.get(chunk.index, 0):
            write_files({self._path(chunk.index): partial(self._write, chunk)})
            self._counts[chunk.index] = chunk.count

    def _path(self, index: int) -> Path:
        return self.folder / file_name(self.cells.n, index)

    def _agrees(self, chunk: Chunk) -> bool:
        with suppress(OSError, ValueError), pq.ParquetFile(self._path(chunk.index)) as file:
            for name, new in chunk.estimates.items():
                old = file.read([name])[name].to_numpy().reshape(-1, len(self.cells))
                if not agree({name: old[: len(new)]}, {name: new[: len(old)]}):
                    return False
            return True
        return False

    def _write(self, chunk: Chunk, file: BinaryIO) -> None:
        """Write a few replications at a time, as the labels take far more room than numbers."""
        cells, writer = self.cells, None
        first, step = chunk.index * chunk_length(cells.n), _GROUP_ROWS // len(cells) + 1
        notes = {b"smoothsim": self.key, b"inputs": json.dumps(self.inputs.record())}
        fixed = pa.table(labels(cells) | {"h": cells.fixed_h["h"]})
        if "h" in chunk.estimates:
            fixed = fixed.drop_columns("h")
        for start in range(0, chunk.count, step):
            rows = np.arange(start, min(start + step, chunk.count))
            table = fixed.take(np.tile(np.arange(len(cells)), len(rows)))
            table = table.add_column(0, "replication", [np.repeat(first + rows, len(cells))])
            for name, values in chunk.estimates.items():
                table = table.append_column(name, pa.array(values[rows].ravel(), from_pandas=True))
            schema = table.schema.with_metadata(notes)
            writer = writer or pq.ParquetWriter(file, schema)
            writer.write_table(table)
        assert writer
        writer.close()
