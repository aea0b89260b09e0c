"""Processes that draw figures and compile code for a command, beside its main work.

They are forked, so they start with everything imported. That is safe only on Linux, and in a
process that is ours and still young. So only the command lines open them, and without them the
same work is done in this process.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import cloudpickle

Result = TypeVar("Result")

_MOST_PROCESSES = 4
_pool: ContextVar[ProcessPoolExecutor | None] = ContextVar("pool", default=None)


@contextmanager
def spare_cores(count: int, prepare: Callable[[], None]) -> Iterator[None]:
    """Open processes if there are several cores. Each first calls `prepare`."""
    if count < 2 or sys.platform != "linux":
        yield
        return
    count, fork = min(count, _MOST_PROCESSES), multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(count, fork, _start, (os.getpid(),))
    for _ in range(count):
        pool.submit(prepare)
    processes, before = multiprocessing.active_children(), _pool.set(pool)
    try:
        yield
    finally:
        _pool.reset(before)
        for process in processes:
            process.kill()  # Whatever they are still doing is no longer wanted.
        # One may have died while sending a result. The pool would wait for the rest for ever.
        pool._result_queue._writer.close()  # type: ignore[attr-defined]
        pool.shutdown()


def shared_map(function: Callable[[Any], Result], items: Iterable[Any]) -> Iterator[Result]:
    """As `map`, but any spare cores start on it at once."""
    calls = [partial(function, item) for item in items]
    return map(_result, calls, [meanwhile(call) for call in calls])


def _result(call: Callable[[], Result], future: Future[Result] | None) -> Result:
    """Return the future's result, or make the call here if no spare core could."""
    with suppress(BrokenExecutor):
        if future:
            return future.result()
    return call()


def meanwhile(call: Callable[[], Result]) -> Future[Result] | None:
    """Hand a call to a spare core, if there is one."""
    with suppress(BrokenExecutor):
        if pool := _pool.get():
            return pool.submit(_call_pickled, cloudpickle.dumps(call))
    return None


def _call_pickled(call: bytes) -> Any:
    return cloudpickle.loads(call)()


def _start(parent: int) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # The parent's handler came with the fork.
    follow_parent(parent)
    os.nice(5)  # The parent's own work goes first.


def follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end as soon as the parent does, however it dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
