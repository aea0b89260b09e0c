"""Four doubles that move through one vector register, for use in compiled code.

Every sum that a fit needs has the form ``sum(g(X) * c)`` for a few channels c: ones, which give
the moments S_j, and up to three responses, which give T_j. A quad holds the four channels, so
that one instruction serves them all. Or it holds one quantity in four neighbouring windows.
numba does not find this by itself.

``quad(a, b, c, d)`` makes one, and ``p[0]`` reads a lane. Arithmetic goes lane by lane, and a
number stands for four of itself, so a formula that is written for numbers serves quads too. A row
of quads is indexed as ``row[k]``, without bounds checks, and ``row + k`` is the row from k on.

numba does not know that a row points into an array. In a function that holds a closure, or an
overload marked inline, it may drop a store to a row that is not read again. So use neither.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    overload,
    register_model,
    type_callable,
)

from estimators.compiled import compiled, helper
from estimators.types import Floats

Quad = Any
Row = Any

_VECTOR = ir.VectorType(ir.DoubleType(), 4)
_FUSE = ("contract", "nsz")
_SCRATCH = 128  # Enough for the square of the highest degree + 1.


class _QuadType(types.Type):
    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == types.float64 else None

    def unify(self, context: Any, other: Any) -> Any:
        return self if other == types.float64 else None


class _RowType(types.Type):
    pass


_QUAD, _ROW = _QuadType("quad"), _RowType("row of quads")
_NUMBERS = types.CPointer(types.float64)
register_model(_QuadType)(lambda dmm, kind: models.PrimitiveModel(dmm, kind, _VECTOR))
register_model(_RowType)(lambda dmm, kind: models.PrimitiveModel(dmm, kind, _VECTOR.as_pointer()))


@helper
def aligned(count: int) -> Floats:
    """Return uninitialised doubles that start on a cache line, as straddling two is slow."""
    memory = np.empty(count + 8)
    start = _to_next_line(memory)
    return memory[start : start + count]


@compiled
def _to_next_line(memory: Floats) -> int:
    """Count the doubles before a cache line starts. In Python, to ask for an address is slow."""
    return int(-np.int64(memory.ctypes.data) % 64 // 8)


def empty_quads(*shape: int) -> Floats:
    """Return an uninitialised, aligned array of shape (*shape, 4)."""
    return aligned(4 * math.prod(shape)).reshape(*shape, 4)


def _pack(builder: Any, lanes: Any) -> Any:
    vector = ir.Constant(_VECTOR, ir.Undefined)
    for index, lane in enumerate(lanes):
        vector = builder.insert_element(vector, lane, ir.IntType(32)(index))
    return vector


@intrinsic
def quad(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return the quad with these four lanes."""
    return _QUAD(*[types.float64] * 4), lambda _, builder, __, lanes: _pack(builder, lanes)


@lower_cast(types.float64, _QUAD)
def _(_: Any, builder: Any, __: Any, ___: Any, number: Any) -> Any:
    return _pack(builder, [number] * 4)


@intrinsic
def if_above(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return `then` where a > b, and `otherwise` elsewhere, for numbers or lane by lane."""
    kind = _QUAD if _QUAD in (a, b, then, otherwise) else types.float64

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args[:2]), *args[2:])

    return kind(*[kind] * 4), generate


@intrinsic
def transpose(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return the columns of the matrix with these rows."""

    def generate(context: Any, builder: Any, signature: Any, rows: Any) -> Any:
        def mix(p: Any, q: Any, lanes: list[int]) -> Any:
            return builder.shuffle_vector(p, q, ir.VectorType(ir.IntType(32), 4)(lanes))

        halves = [
            [mix(rows[k], rows[k + 1], [j, j + 4, j + 2, j + 6]) for k in (0, 2)] for j in (0, 1)
        ]
        columns = [mix(p, q, [j, j + 1, j + 4, j + 5]) for j in (0, 2) for p, q in halves]
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(_QUAD, 4)(*[_QUAD] * 4), generate


@intrinsic
def add_to_pair(_: Any, row: Any, p: Any, q: Any, a: Any, b: Any) -> Any:
    """Add (p a) b to row[0] and (q a) b to row[1], at once where a vector holds eight."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> None:
        def join(low: Any, high: Any) -> Any:
            return builder.shuffle_vector(
                low, high, ir.VectorType(ir.IntType(32), 8)(list(range(8)))
            )

        term = join(args[1], args[2])
        for factor in args[3:]:
            term = builder.fmul(term, join(factor, factor), flags=_FUSE)
        target = builder.bitcast(args[0], term.type.as_pointer())
        total = builder.fadd(builder.load(target, align=8), term, flags=_FUSE)
        builder.store(total, target, align=8)

    return types.void(_ROW, *[_QUAD] * 4), generate


@intrinsic
def nan_lanes(_: Any, p: Any) -> Any:
    """Return a word whose bit k is set if lane k is NaN."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        lanes = builder.bitcast(builder.fcmp_unordered("uno", args[0], args[0]), ir.IntType(4))
        return builder.zext(lanes, ir.IntType(64))

    return types.uint64(_QUAD), generate


@intrinsic
def trailing_zeros(_: Any, word: Any) -> Any:
    """Count the zeros below the lowest set bit of a word, which must have one."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.uint64(types.uint64), generate


@intrinsic
def row_of(_: Any, array: Any) -> Any:
    """View a contiguous array as a row. The row does not keep the array alive."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return builder.bitcast(data, _VECTOR.as_pointer())

    return _ROW(array), generate


@intrinsic
def four_at(_: Any, array: Any, start: Any) -> Any:
    """Return the row that starts at any entry of a contiguous array, counted as if it were flat."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())

    return _ROW(array, types.intp), generate


def borrowed(values: Any) -> Any:
    """Return a tuple whose arrays, at any depth, are the same but have no owner.

    numba counts the references to an array's owner each time that a helper is given it, which can
    take longer than a small sample's sums. Borrow only what outlives the call, as arguments and
    returned arrays do, and never return what was borrowed. In Python this does nothing.
    """
    return values


@overload(borrowed)
def _borrowed_when_compiled(values):  # type: ignore[no-untyped-def]
    return lambda values: _without_owners(values)


@intrinsic
def _without_owners(_: Any, values: Any) -> Any:
    def disowned(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, builder, value)
            array.meminfo = array.meminfo.type(None)
            return array._getvalue()
        for k, inner in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
            member = disowned(context, builder, inner, builder.extract_value(value, k))
            value = builder.insert_value(value, member, k)
        return value

    return values(values), lambda context, builder, _, args: disowned(
        context, builder, values, args[0]
    )


def _on_stack(context: Any, builder: Any, signature: Any, _: Any) -> Any:
    element = _VECTOR if signature.return_type == _ROW else _VECTOR.element
    return cgutils.alloca_once(builder, element, _SCRATCH)


@intrinsic
def scratch_row(_: Any) -> Any:
    """Return a short uninitialised row on the stack, which unrolled loops keep in registers."""
    return _ROW(), _on_stack


@intrinsic
def scratch_numbers(_: Any) -> Any:
    """Return a short uninitialised row of plain doubles on the stack."""
    return _NUMBERS(), _on_stack


@intrinsic
def scratch_like(_: Any, value: Any) -> Any:
    """Return a scratch row of quads or of doubles, whichever holds such a value."""
    return (_ROW if value == _QUAD else _NUMBERS)(value), _on_stack


def _define(function: Any, signature: Any, emit: Callable[..., Any]) -> None:
    """Give an operator a meaning when one of its first two operands is a quad or a row."""
    own = [(k, kind) for k, kind in enumerate(signature.args[:2]) if kind in (_QUAD, _ROW)]

    @type_callable(function)
    def _(_: Any) -> Any:
        def typer(a: Any, b: Any, c: Any = None) -> Any:
            applies = any((a, b)[k] == kind for k, kind in own)
            return signature if applies and (a == _ROW) == (signature.args[0] == _ROW) else None

        return typer

    lower_builtin(function, *signature.args)(lambda _, builder, __, args: emit(builder, *args))


def _load(builder: Any, row: Any, k: Any) -> Any:
    return builder.load(builder.gep(row, [k]), align=8)


def _store(builder: Any, row: Any, k: Any, value: Any) -> None:
    builder.store(value, builder.gep(row, [k]), align=8)


for _name, _emit in {
    "add": ir.IRBuilder.fadd,
    "sub": ir.IRBuilder.fsub,
    "mul": ir.IRBuilder.fmul,
    "truediv": ir.IRBuilder.fdiv,
}.items():
    for _function in getattr(operator, _name), getattr(operator, f"i{_name}"):
        _define(_function, _QUAD(_QUAD, _QUAD), partial(_emit, flags=_FUSE))
_define(operator.getitem, types.float64(_QUAD, types.intp), ir.IRBuilder.extract_element)
_define(operator.add, _ROW(_ROW, types.intp), lambda builder, row, k: builder.gep(row, [k]))
_define(operator.getitem, _QUAD(_ROW, types.intp), _load)
_define(operator.setitem, types.void(_ROW, types.intp, _QUAD), _store)
