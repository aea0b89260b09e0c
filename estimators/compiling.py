"""What a user meets while numba compiles: a line that explains the wait, and less of one."""

import gc
import multiprocessing
import sys
import time
from collections.abc import Callable
from typing import Any

from numba.core import event

_PACKAGES = "estimators.", "analysis.", "sim."
_PATIENCE = 2.0
"""The seconds of compiling after which a process says that it is doing so."""
NOTICE = "smoothsim is compiling its loops for this kind of fit. Later runs reuse them."


class Compiling(event.Listener):
    """Follows the compilation of smoothsim's functions, which nests but is never concurrent.

    The compiler leaves so many objects behind that collecting them as it goes takes a tenth of its
    time. So the collector rests until the outermost function is done.
    """

    def __init__(self) -> None:
        self._depth, self._seconds, self._start = 0, 0.0, 0.0
        self._was_collecting = False
        self.is_silent = multiprocessing.parent_process() is not None
        """Whether nothing more is to be said. Workers leave it to the process that started them."""

    def on_start(self, started: event.Event) -> None:
        if self._depth:
            self._depth += 1
            self._explain()
        elif started.data["dispatcher"].py_func.__module__.startswith(_PACKAGES):
            self._depth, self._start, self._was_collecting = 1, time.monotonic(), gc.isenabled()
            gc.disable()

    def on_end(self, _: event.Event) -> None:
        if self._depth == 1:
            self._explain()
            self._seconds += time.monotonic() - self._start
            if self._was_collecting:
                gc.enable()
        self._depth = max(self._depth - 1, 0)

    def _explain(self) -> None:
        if not self.is_silent and self._seconds + time.monotonic() - self._start > _PATIENCE:
            self.is_silent = True
            print(NOTICE, file=sys.stderr, flush=True)


def with_room_for_frames(call: Callable[..., Any], *arguments: Any) -> Any:
    """Make a call that recurses deeply, as the compiler does, from a frame that asks for much room.

    Python keeps its frames in blocks of 16 kB, and hands a block back to the system each time that
    a return empties it. That is a seventh of the time to compile. This frame gets a block of 1 MB,
    and leaves half of it to those below.
    """
    return call(*arguments)


with_room_for_frames.__code__ = with_room_for_frames.__code__.replace(co_stacksize=2**16)

COMPILING = Compiling()
event.register("numba:compile", COMPILING)
