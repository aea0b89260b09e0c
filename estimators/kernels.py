"""The kernel table, and the windows that a kernel opens."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import polynomial as P
from numpy.typing import ArrayLike

from estimators.compiled import inlined
from estimators.types import Floats, Index

EDGE = 4 * float(np.finfo(float).eps)
"""Two positions within EDGE * (|x| + h) of each other are the same position."""

MOST_MAGNIFICATION = 1e9
"""A fit that magnifies the rounding of Y more than this is not determined in double precision."""

NEIGHBOURS = 3
"""How many nearest neighbours a row's residual is taken from, at least."""

AT, H, LOWER, UPPER = range(4)
"""The columns of a table of windows."""

GAUSSIAN_END = 14.0
"""Integrals of the Gaussian kernel stop at this |u|, where it is under 1e-42 of its height."""

Window = tuple[float, float, float, float]

LEFT, BOTH, RIGHT = -1, 0, 1
"""The rows that a fit may use: those with X < x, all, or those with X > x."""
BELOW, FROM = -2, 2
"""The two sides of a cutoff, which leave no row out: X < x and X >= x, exactly."""
SIDES = {"left": LEFT, "both": BOTH, "right": RIGHT}


class Shape(NamedTuple):
    """A kernel as compiled code reads it, up to a constant factor."""

    gaussian: bool
    base: Floats
    power: int
    series: Floats
    """The coefficients of base ** power, multiplied out."""
    edge: float


@dataclass(frozen=True)
class Kernel:
    """K(u) proportional to base(|u|) ** power on [-1, 1], or the standard normal density.

    `base` lists a polynomial's coefficients from the constant up, and is empty for the Gaussian.
    """

    name: str
    base: tuple[float, ...]
    power: int = 1
    edge: float = EDGE
    """A point within edge * (|x| + h) of a window's edge is on it. Coarser data need more."""

    @cached_property
    def gaussian(self) -> bool:
        return not self.base

    @cached_property
    def shape(self) -> Shape:
        base = np.array(self.base or [1], dtype=float)
        return Shape(self.gaussian, base, self.power, P.polypow(base, self.power), self.edge)

    @cached_property
    def halves(self) -> tuple[int, ...]:
        """The sides on which K has a formula of its own: (-1, 1) if |u| matters, else (0,)."""
        return (-1, 1) if any(self.base[1::2]) else (0,)

    def reach(self, degree: int) -> float:
        """Return the |u| past which K(u) u^(2 degree) is zero, or under 1e-14 of K(0)."""
        return 8.1 + 0.5 * degree if self.gaussian else 1.0

    def branch(self, u: Floats) -> Floats:
        """Evaluate the formula of K(u) / K(0) for u >= 0, continued smoothly to all u."""
        return np.exp(-0.5 * u * u) if self.gaussian else P.polyval(u, self.base) ** self.power

    @cached_property
    def height(self) -> float:
        """The kernel's value K(0), when it is scaled to integrate to 1."""
        if self.gaussian:
            return 1 / math.sqrt(2 * math.pi)
        return 0.5 / float(P.polyval(1.0, P.polyint(self.shape.series)))

    def __call__(self, u: ArrayLike) -> Floats:
        distance = np.abs(np.asarray(u, dtype=float))
        return np.where(self.gaussian | (distance <= 1), self.height * self.branch(distance), 0.0)

    def least_h(self, distance: Any, position: Any, factor: float = 1 + 1e-6) -> Any:
        """Return an h that just gives weight to a row at some distance from a position.

        It is `factor` times the distance, or more if rounding calls for that.
        """
        return np.maximum(distance * factor, distance + 2 * self.edge * (position + distance))

    def windows(self, at: Floats, h: Floats | float, side: int = BOTH) -> Floats:
        """Return a row (at, h, lower, upper) for each point. See `bounds`."""
        table = np.empty((len(at), 4))
        table[:, AT], table[:, H] = at, h
        table[:, LOWER], table[:, UPPER] = bounds(self.shape, at, h, side)
        return table


@inlined
def bounds(shape: Shape, at: Any, h: Any, side: Index) -> tuple[Any, Any]:
    """Return bounds such that X has positive weight exactly when lower <= X < upper.

    A point on the edge is inside if K is positive there. A one-sided window leaves out its own
    centre, which at a jump belongs to neither side. The sides of a cutoff leave out nothing.
    """
    slack = shape.edge * (abs(at) + h)
    radius = (np.inf if shape.gaussian else h) + (slack if len(shape.base) == 1 else -slack)
    gap = slack * (abs(side) == 1)
    return at + gap if side > 0 else at - radius, at - gap if side < 0 else at + radius


@inlined
def window_of(shape: Shape, at: float, h: float, side: Index) -> Window:
    lower, upper = bounds(shape, at, h, side)
    return at, h, lower, upper


@inlined
def distances_tie(x: Any, nearer: Any, edge: float) -> Any:
    """Return how far two distances from x may differ and still tie, as on a rounded even grid."""
    return 2 * edge * (abs(x) + nearer) + 1e-9 * nearer


def derivative_scale(order: int, h: Floats | float) -> Floats:
    """Return v! / h^v, which turns the coefficient of u^v into a derivative."""
    return math.factorial(order) / np.asarray(h) ** order


# The Taylor series of cos(pi u / 2), cut where its terms drop below rounding on [-1, 1].
_COSINE = tuple((1, 0, -1, 0)[k % 4] * (math.pi / 2) ** k / math.factorial(k) for k in range(21))

KERNELS = {
    kernel.name: kernel
    for kernel in (
        Kernel("uniform", (1,)),
        Kernel("triangular", (1, -1)),
        Kernel("epanechnikov", (1, 0, -1)),
        Kernel("biweight", (1, 0, -1), 2),
        Kernel("triweight", (1, 0, -1), 3),
        Kernel("tricube", (1, 0, 0, -1), 3),
        Kernel("cosine", _COSINE),
        Kernel("gaussian", ()),
    )
}
