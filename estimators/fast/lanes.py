"""Turn a formula for one row in one window into a loop that sums it in several windows at once.

The formula is ordinary Python. It is run once, on `Lanes`, which write down each operation in
place of doing it. So its own loops, over axes and monomials, leave no trace in the machine code,
and that code takes about a tenth of a second to make.
"""

import math
from functools import cache
from typing import Any, Protocol

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from estimators.compiled import processor_features

LANES = 8 if "avx512f" in processor_features() else 4
"""The windows that are summed at once. More than a register holds would slow the loop."""
WORD = 64
"""The rows to be summed are marked by the bits of words, each of which stands for so many."""

_DOUBLE, _WHOLE = ir.DoubleType(), ir.IntType(64)
_FUSE = ("contract", "nsz")
_LOOP = types.void(*[types.intp] * 8)
"""The arguments are the address and the stride of the columns, of the constants and of the sums,
and then the address and the number of the words. A stride counts doubles."""


class Lanes:
    """A number, or a truth value, in each of `LANES` windows."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    def _apply(self, operation: str, *operands: "Lanes | float", **options: Any) -> "Lanes":
        vector = ir.VectorType(_DOUBLE, LANES)
        values = [a.value if isinstance(a, Lanes) else vector([float(a)] * LANES) for a in operands]
        return Lanes(self.builder, getattr(self.builder, operation)(*values, **options))

    def __add__(self, other: "Lanes | float") -> "Lanes":
        return self._apply("fadd", self, other, flags=_FUSE)

    def __mul__(self, other: "Lanes | float") -> "Lanes":
        return self._apply("fmul", self, other, flags=_FUSE)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: "Lanes | float") -> "Lanes":
        return self._apply("fsub", self, other, flags=_FUSE)

    def __rsub__(self, other: float) -> "Lanes":
        return self._apply("fsub", other, self, flags=_FUSE)

    def __rtruediv__(self, other: float) -> "Lanes":
        return self._apply("fdiv", other, self, flags=_FUSE)

    def __and__(self, other: "Lanes") -> "Lanes":
        return self._apply("and_", self, other)

    def __abs__(self) -> "Lanes":
        bits = self.builder.bitcast(self.value, ir.VectorType(_WHOLE, LANES))
        unsigned = self.builder.and_(bits, bits.type([2**63 - 1] * LANES))
        return Lanes(self.builder, self.builder.bitcast(unsigned, self.value.type))

    def compare(self, sign: str, other: "Lanes") -> "Lanes":
        """Return where a comparison such as "<" holds. None does with NaN."""
        return Lanes(self.builder, self.builder.fcmp_ordered(sign, self.value, other.value))

    def selects(self, value: "Lanes | float") -> "Lanes":
        """Return the value where this is true, and 0 elsewhere."""
        return self._apply("select", self, value, 0)

    def exp(self) -> "Lanes":
        """Return e^t for t from -700 to 700, as 2^j e^r with j whole and |r| under 0.35."""
        rounder = 1.5 * 2**52 + 1023  # Adding it leaves j + 1023 in the lowest bits.
        rounded = self * math.log2(math.e) + rounder
        j = rounded - rounder
        r = self - j * 0.6931471803691238 - j * 1.9082149292705877e-10  # The two add up to log 2.
        bits = self.builder.bitcast(rounded.value, ir.VectorType(_WHOLE, LANES))
        power = self.builder.bitcast(self.builder.shl(bits, bits.type([52] * LANES)), r.value.type)
        return polynomial(r, [1 / math.factorial(k) for k in range(13)]) * Lanes(r.builder, power)


def _in_every_lane(builder: Any, number: Any) -> Lanes:
    vector, zeros = ir.VectorType(_DOUBLE, LANES), ir.VectorType(ir.IntType(32), LANES)(None)
    first = builder.insert_element(vector(ir.Undefined), number, ir.IntType(32)(0))
    return Lanes(builder, builder.shuffle_vector(first, first, zeros))


def polynomial(t: Lanes, coefficients: Any) -> Any:
    """Evaluate a polynomial by Horner's rule. Its coefficients run from the constant up."""
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * t + coefficient if coefficient else total * t
    return total


class Summands(Protocol):
    """A formula for what one row adds to some sums. Equal formulas share their machine code."""

    def __call__(self, row: list[Lanes], window: list[Lanes]) -> list[Lanes]:
        """Return the summands, given the row's entry in each column, and the window's constants."""

    def __hash__(self) -> int: ...


@cache
def loop_of(summands: Summands, columns: int, constants: int) -> Any:
    """Compile the loop that writes the sums of a formula. `run` calls it by its `address`."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        _write_loop(builder, summands, columns, constants, arguments)

    @intrinsic
    def body(_: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any, h: Any) -> Any:
        return _LOOP, generate

    return numba.cfunc(_LOOP)(lambda a, b, c, d, e, f, g, h: body(a, b, c, d, e, f, g, h))


def _write_loop(builder: Any, summands: Summands, columns: int, constants: int, args: Any) -> None:
    """Write the instructions of this:

    for each word:
        for each bit that is set in it:
            totals += summands(the row of that bit, the constants)
    """
    of_columns, of_constants, of_sums, (words, word_count) = zip(args[::2], args[1::2])
    vector = ir.VectorType(_DOUBLE, LANES)
    # Totals that find no register go on the stack, and are up to thrice as slow across two cache
    # lines. The alignment is this function's own, so it must not be inlined.
    builder.function.attributes.alignstack = 8 * LANES
    builder.function.attributes.add("noinline")

    def pointer(address: Any, index: Any, kind: Any) -> Any:
        return builder.inttoptr(
            builder.add(address, builder.shl(index, _WHOLE(3))), kind.as_pointer()
        )

    def start_of(table: Any, k: int, kind: Any) -> Any:
        return pointer(table[0], builder.mul(table[1], _WHOLE(k)), kind)

    def variable(first: Any) -> Any:
        with builder.goto_entry_block():
            place = builder.alloca(first.type)
            builder.store(first, place)
        return place

    starts = [start_of(of_columns, k, _DOUBLE) for k in range(columns)]
    loads = [builder.load(start_of(of_constants, k, vector), align=8) for k in range(constants)]
    word, bits = variable(_WHOLE(-1)), variable(_WHOLE(0))
    advance, fetch, add_row, done = (builder.append_basic_block() for _ in range(4))
    builder.branch(advance)

    builder.position_at_end(advance)
    builder.store(builder.add(builder.load(word), _WHOLE(1)), word)
    builder.cbranch(builder.icmp_signed("<", builder.load(word), word_count), fetch, done)

    builder.position_at_end(fetch)
    builder.store(builder.load(pointer(words, builder.load(word), _WHOLE)), bits)
    builder.cbranch(builder.icmp_signed("!=", builder.load(bits), _WHOLE(0)), add_row, advance)

    builder.position_at_end(add_row)
    left = builder.load(bits)
    i = builder.add(
        builder.mul(builder.load(word), _WHOLE(WORD)), builder.cttz(left, ir.IntType(1)(1))
    )
    row = [_in_every_lane(builder, builder.load(builder.gep(start, [i]))) for start in starts]
    totals = []
    for summand in summands(row, [Lanes(builder, value) for value in loads]):
        totals.append(variable(vector(None)))
        builder.store((summand + Lanes(builder, builder.load(totals[-1]))).value, totals[-1])
    builder.store(builder.and_(left, builder.sub(left, _WHOLE(1))), bits)
    builder.cbranch(builder.icmp_signed("!=", builder.load(bits), _WHOLE(0)), add_row, advance)

    builder.position_at_end(done)
    for k, total in enumerate(totals):
        builder.store(builder.load(total), start_of(of_sums, k, vector), align=8)


@intrinsic
def run(_: Any, address: Any, arguments: Any) -> Any:
    """Call the loop at an address, with a tuple of its eight arguments."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [_WHOLE] * 8)
        each = [builder.extract_value(args[1], k) for k in range(8)]
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), each)

    return types.void(types.intp, types.UniTuple(types.intp, 8)), generate


@intrinsic
def within(_: Any, row: Any, lower: Any, upper: Any) -> Any:
    """Return a word whose bit i is set if number i of a row of quads lies in [lower, upper)."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        least, bound = (_in_every_lane(builder, end) for end in args[1:])
        word, vectors = _WHOLE(0), builder.bitcast(args[0], least.value.type.as_pointer())
        for k in range(WORD // LANES):  # A register at a time is faster than all at once.
            x = Lanes(builder, builder.load(builder.gep(vectors, [_WHOLE(k)]), align=8))
            inside = x.compare(">=", least) & x.compare("<", bound)
            bits = builder.zext(builder.bitcast(inside.value, ir.IntType(LANES)), _WHOLE)
            word = builder.or_(word, builder.shl(bits, _WHOLE(k * LANES)))
        return word

    return types.uint64(row, types.float64, types.float64), generate
