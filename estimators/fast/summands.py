"""What one row adds to the sums of a window in several regressors. `lanes` makes each a loop."""

from dataclasses import dataclass
from functools import reduce
from operator import add, and_, mul
from typing import Any

import numpy as np

from estimators.fast.boxes import AT, INVERSE_H, LOWER, UPPER
from estimators.fast.lanes import Lanes, polynomial
from estimators.kernels import Kernel
from estimators.monomials import exponents, products


@dataclass(frozen=True)
class _OfRow:
    """The row holds x, any weight of its own, and then what a formula names."""

    kernel: Kernel
    d: int
    degree: int
    weighted: bool

    def local(self, row: list[Lanes], window: list[Lanes]) -> tuple[Lanes, Any, list[Any]]:
        """Return whether the row is in the window, its K(u) / K(0) if it is, and its z."""
        d, kernel = self.d, self.kernel
        at, inverse_h, lower, upper = (window[k * d :] for k in (AT, INVERSE_H, LOWER, UPPER))
        sides = [row[j].compare(">=", lower[j]) & row[j].compare("<", upper[j]) for j in range(d)]
        u = [(row[j] - at[j]) * inverse_h[j] for j in range(d)]
        if kernel.gaussian:
            K = (-0.5 * reduce(add, [t * t for t in u])).exp()
        else:
            is_even = len(kernel.halves) == 1
            base = kernel.base[::2] if is_even else kernel.base
            each = [polynomial(t * t if is_even else abs(t), base) for t in u]
            K = reduce(mul, [reduce(mul, each)] * kernel.power)
        factors = (
            [t for t, a in zip(u, one) for _ in range(a)] for one in exponents(d, self.degree)
        )
        return reduce(and_, sides), K, [reduce(mul, own, 1.0) for own in factors]


@dataclass(frozen=True)
class MomentTerms(_OfRow):
    """The summands 1, w u^a for each a up to twice the degree, and w z Y for each response Y."""

    leaves_out: bool = False
    """Whether the row ends with its number, and the window with that of a row to leave out."""
    kernel_power: int = 1
    """The weight w is K to this power, times the row's own."""

    def __call__(self, row: list[Lanes], window: list[Lanes]) -> list[Lanes]:
        inside, K, z = self.local(row, window)
        if self.leaves_out:
            inside, row = inside & row[-1].compare("!=", window[-1]), row[:-1]
        w = inside.selects(reduce(mul, [K] * self.kernel_power + row[self.d :][: self.weighted]))
        wz, k = [w * monomial for monomial in z], len(z)
        firsts = np.unique(products(self.d, self.degree), return_index=True)[1]
        of_one = [wz[pair % k] * z[pair // k] for pair in firsts]
        of_y = [one * y for y in row[self.d + self.weighted :] for one in wz]
        return [inside.selects(1), *of_one, *of_y]


@dataclass(frozen=True)
class Scores(_OfRow):
    """The summands l r and the leverage, which is left at 0 unless there is a `room_power`.

    The row ends with Y. The window goes on with the coefficients b and with row v of S^-1, so that
    r = Y - z'b and l = w (S^-1 z)_v. The leverage is w z'S^-1 z. If it is needed, the window ends
    with the lower triangle of S^-1, doubled off the diagonal.
    """

    room_power: int

    def __call__(self, row: list[Lanes], window: list[Lanes]) -> list[Lanes]:
        inside, K, z = self.local(row, window)
        w, given = (
            inside.selects(K * row[self.d] if self.weighted else K),
            iter(window[4 * self.d :]),
        )

        def next_times(values: list[Any]) -> Lanes:
            return reduce(add, [next(given) * value for value in values])

        score = (row[-1] - next_times(z)) * w * next_times(z)
        if not self.room_power:
            return [score, 0 * w]
        return [score, w * reduce(add, [next_times(z[: a + 1]) * z[a] for a in range(len(z))])]


@dataclass(frozen=True)
class SquaredScores(Scores):
    """The summands (l r)^2 / (1 - leverage)^`room_power`, and (leverage / (1 - leverage))^2."""

    def __call__(self, row: list[Lanes], window: list[Lanes]) -> list[Lanes]:
        score, leverage = super().__call__(row, window)
        if not self.room_power:
            return [score * score, leverage]
        inflation = 1 / (1 - leverage)
        excess = leverage * inflation
        return [reduce(mul, [score, score] + [inflation] * self.room_power), excess * excess]
