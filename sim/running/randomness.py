"""Refuse a user's function that draws random numbers from elsewhere than its `rng`.

Each worker, and each resumed run, starts from the same state of such a generator. So its draws
would repeat, and be counted as new.
"""

import pickle
import sys
from typing import Any

import numpy as np

from analysis.errors import StudyError
from sim.engine.block import RETURNED
from sim.engine.chunks import Chunk, Engine, Order
from sim.study.estimators.estimator import FURTHER
from sim.user.functions import UserFunction
from sim.user.reach import GENERATOR_TYPES, SHARED_GENERATORS


class CheckedEngine:
    """Runs a chunk a second time if another generator has moved, and compares the results."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._harmless: set[int] = set()
        """Generators that moved to no effect, as one does that is seeded at each call."""

    def run(self, order: Order) -> Chunk:
        if not self.engine.functions:
            return self.engine.run(order)
        before = self._states()
        chunk = self.engine.run(order)
        if (after := self._states()) != before:
            if not _agree(chunk, self.engine.run(order)):
                moved = {key for key, state in self._states().items() if state != after.get(key)}
                raise StudyError(
                    f"{self._suspects(moved)} gives other results on the same sample, as it draws "
                    "from a random generator of its own or a global one. Such draws repeat from "
                    "worker to worker. Draw from the argument `rng`, or pass that on as the seed"
                )
            self._harmless |= {key for key, state in before.items() if after.get(key) != state}
        return chunk

    def _states(self) -> dict[int, bytes]:
        functions, (numpys, pythons) = self.engine.functions, SHARED_GENERATORS
        watched = [numpys, *(one for function in functions for one in _generators(function))]
        if any(function.basis.uses_random for function in functions):
            watched.append(pythons)  # Dask draws from it too, which would cost needless checks.
        return {id(one): _state(one) for one in watched if id(one) not in self._harmless}

    def _suspects(self, moved: set[int]) -> str:
        functions = self.engine.functions
        holders = [f for f in functions if not moved.isdisjoint(map(id, _generators(f)))]
        return " or ".join(dict.fromkeys(function.name for function in holders or functions))


def _generators(function: UserFunction) -> list[Any]:
    """List those that a function holds, and those in the modules that it imports as it runs."""
    late = function.basis.imports & function.basis.modules.keys() & sys.modules.keys()
    values = [value for name in late for value in list(vars(sys.modules[name]).values())]
    return function.basis.generators + [v for v in values if isinstance(v, GENERATOR_TYPES)]


def _state(generator: Any) -> bytes:
    try:
        return pickle.dumps(generator)
    except NotImplementedError:  # The system's own randomness has no state, and never repeats.
        return b""


def _agree(first: Chunk, second: Chunk) -> bool:
    """Compare all but the further values that fits return, which may be timings."""
    one, other = first.tally.to_arrays(), second.tally.to_arrays()
    return all(
        name in other and np.array_equal(values, other[name], equal_nan=True)
        for name, values in one.items()
        if RETURNED + FURTHER not in name
    )
