"""Run tasks on a Dask cluster, and say in a line what went wrong there."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from analysis.errors import StudyError

_FIRST_WAIT, _LATER_WAIT = 600, 10
"""Seconds to wait for a cluster's first worker, and for a new one once all have died."""
_clients: dict[str, Any] = {}


class WorkerDiedError(Exception):
    """A task ended the process that ran it."""


class Cluster:
    def __init__(self, address: str) -> None:
        if address not in _clients or _clients[address].status != "running":
            try:
                from distributed import Client
            except ImportError:
                raise StudyError('backend: dask needs its extra: pip install ".[dask]"') from None
            try:
                _clients[address] = Client(address, timeout=15)
            except (OSError, ValueError) as error:
                raise StudyError(f"scheduler: cannot reach {address}: {error}") from None
        self.address, self.client = address, _clients[address]

    def threads(self) -> int:
        """Count the cluster's threads, once it has a worker."""
        try:
            self.client.wait_for_workers(1, timeout=_FIRST_WAIT)
        except TimeoutError:
            raise StudyError(f"scheduler: {self.address} has no worker") from None
        return max(sum(self.client.nthreads().values()), 1)

    def share(self, content: bytes) -> Any:
        """Return a stand-in for an argument, which goes to each worker once and outlives them."""
        return self.client.submit(bytes, content)

    def map(self, function: Callable[..., Any], shared: Any, tasks: Iterable[Any]) -> Iterator[Any]:
        """Yield function(shared, task) for each task, in order."""
        futures = [self.client.submit(function, shared, task, pure=False) for task in tasks]
        try:
            while futures:
                yield self._result(futures[0])
                del futures[0]
        finally:
            if futures and self.client.status == "running":
                self.client.cancel(futures)

    def _result(self, future: Any) -> Any:
        from distributed import KilledWorker

        last_seen = time.monotonic()
        while True:
            try:
                try:
                    return future.result(timeout=1)
                except TimeoutError:
                    if self.client.nthreads():
                        last_seen = time.monotonic()
            except KilledWorker:
                raise WorkerDiedError from None
            except (StudyError, MemoryError):
                raise
            except Exception as error:
                cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
                raise StudyError(f"scheduler: the cluster could not do the work: {cause}") from None
            if time.monotonic() - last_seen > _LATER_WAIT:
                raise WorkerDiedError
