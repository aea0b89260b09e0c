"""The fits of slow curves, in the form in which they are kept and used again."""

from dataclasses import dataclass, replace

import numpy as np

from estimators.types import Floats

Failure = tuple[int, str]
"""A replication in which a user's function failed, and why."""


@dataclass(frozen=True)
class CurveFits:
    """What one curve gave in the replications from `first` up to `stop`."""

    first: int
    stop: int
    values: dict[str, Floats]
    """The estimate, the chosen h and so on, with a row for each replication and a column for each
    x. One that is the same at every x may have one column."""
    failure: Failure | None
    """The first of those in which a function of the user's failed."""

    def packed(self) -> "CurveFits":
        """Return the same as small as it can be, without the values that are NaN throughout."""
        present = {key: _narrowed(v) for key, v in self.values.items() if not np.isnan(v).all()}
        return replace(self, values=present)

    @classmethod
    def joined(cls, parts: list["CurveFits"]) -> "CurveFits":
        """Join the fits of consecutive runs of replications."""
        first, stop, values = parts[0].first, parts[-1].stop, {}
        for key in dict.fromkeys(key for part in parts for key in part.values):
            having = [part for part in parts if key in part.values]
            width = max(part.values[key].shape[1] for part in having)
            values[key] = np.full((stop - first, width), np.nan)
            for part in having:
                values[key][part.first - first : part.stop - first] = part.values[key]
        return cls(first, stop, values, next((p.failure for p in parts if p.failure), None))

    def between(self, first: int, stop: int) -> "CurveFits":
        """Return those of its replications in a range, which must not start before it does."""
        stop = max(min(stop, self.stop), first)
        rows = slice(first - self.first, stop - self.first)
        failure = self.failure if self.failure and first <= self.failure[0] < stop else None
        return CurveFits(first, stop, {key: v[rows] for key, v in self.values.items()}, failure)

    @property
    def nbytes(self) -> int:
        return sum(values.nbytes for values in self.values.values())


def _narrowed(values: Floats) -> Floats:
    bits = values.view(np.uint64)
    return (values[:, :1] if (bits == bits[:, :1]).all() else values).copy()
