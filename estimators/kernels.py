"""The kernel table, and the windows that a kernel opens."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import polynomial as P
from numpy.typing import ArrayLike

from estimators.compiled import Floats, compiled, inlined

EDGE = 4 * float(np.finfo(float).eps)
"""Two positions within EDGE * (|x| + h) of each other are the same position."""

AT, H, LOWER, UPPER = range(4)
"""The columns of a table of windows."""

GAUSSIAN_END = 14.0
"""Integrals of the Gaussian kernel stop at this |u|, where it is under 1e-42 of its height."""

Window = tuple[float, float, float, float]

SIDES = {"left": -1, "both": 0, "right": 1}
BELOW, FROM = -2, 2
"""The two sides of a cutoff: X < x and X >= x, exactly."""
Sides = tuple[int, ...]
"""Those of the fits that make up an estimate: one of SIDES, or JUMP."""
JUMP = BELOW, FROM


class Shape(NamedTuple):
    """A kernel as compiled code reads it, up to a constant factor."""

    gaussian: bool
    base: Floats
    power: int
    series: Floats
    """base ** power, multiplied out."""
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
        """The |u| past which K(u) u^(2 degree) is zero, or under 1e-14 of K(0)."""
        return 8.1 + 0.5 * degree if self.gaussian else 1.0

    def branch(self, u: Floats) -> Floats:
        """The formula of K(u) / K(0) for u >= 0, continued smoothly to all u."""
        return np.exp(-0.5 * u * u) if self.gaussian else P.polyval(u, self.base) ** self.power

    @cached_property
    def height(self) -> float:
        """K(0)."""
        if self.gaussian:
            return 1 / math.sqrt(2 * math.pi)
        return 0.5 / float(P.polyval(1.0, P.polyint(self.shape.series)))

    def __call__(self, u: ArrayLike) -> Floats:
        distance = np.abs(np.asarray(u, dtype=float))
        return np.where(self.gaussian | (distance <= 1), self.height * self.branch(distance), 0.0)

    def windows(self, at: Floats, h: Floats | float, side: int = 0) -> Floats:
        """One row (at, h, lower, upper) for each point. See `bounds`."""
        table = np.empty((len(at), 4))
        table[:, AT], table[:, H] = at, h
        table[:, LOWER], table[:, UPPER] = bounds(self.shape, at, h, side)
        return table


@inlined
def bounds(shape: Shape, at: Any, h: Any, side: int) -> tuple[Any, Any]:
    """Bounds such that X has positive weight exactly when lower <= X < upper.

    A point on the edge is inside if K is positive there. A one-sided window leaves out its own
    centre, which at a jump belongs to neither side. The sides of a cutoff leave out nothing.
    """
    slack = shape.edge * (np.abs(at) + h)
    radius = (np.inf if shape.gaussian else h) + (slack if len(shape.base) == 1 else -slack)
    gap = slack * (abs(side) == 1)
    return at + gap if side > 0 else at - radius, at - gap if side < 0 else at + radius


@inlined
def window_of(shape: Shape, at: float, h: float, side: int) -> Window:
    lower, upper = bounds(shape, at, h, side)
    return at, h, lower, upper


@compiled
def window_table(shape: Shape, at: Floats, h: Floats, sides: Sides) -> Floats:
    """As `Kernel.windows`, side after side, for each row of h: one h, or one for each point."""
    table = np.empty((len(h), len(sides) * len(at), 4))
    for r in range(len(h)):
        for k, side in enumerate(sides):
            for w in range(len(at)):
                window = window_of(shape, at[w], h[r, min(w, h.shape[1] - 1)], side)
                for column, value in enumerate(window):
                    table[r, k * len(at) + w, column] = value
    return table


def signs_of(sides: Sides) -> Floats:
    """With which their fits add up to the estimate."""
    return np.array([-1.0 if side == BELOW else 1.0 for side in sides])


def derivative_scale(order: int, h: Floats | float) -> Floats:
    """v! / h^v, which turns the coefficient of u^v into a derivative."""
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
