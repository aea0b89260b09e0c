"""numba's cache of machine code, made safe against damaged files.

This is the one use of numba's inner classes. If they change, `compiled` goes without a cache.
"""

from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache


class ForgivingCache(FunctionCache):
    """A cache whose damaged files, or full disk, cost only a compilation."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            found = super().load_overload(sig, target_context)
            # Two processes that save different versions of a function may pick the same file.
            return found if found and found.signature.args == tuple(sig) else None
        except Exception:
            with suppress(Exception):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)
