"""Four doubles that move through one vector register, for use in compiled code.

Every sum that a fit needs has the form ``sum(g(X) * c)`` for a few channels c: ones, which give
the moments S_j, and up to three responses, which give T_j. A quad holds the four channels, so
that one instruction serves them all. numba does not find this by itself.

``quad(a, b, c, d)`` makes one; ``p + q``, ``p * 2.0`` and ``p[0]`` compute with it. A row of
quads is indexed as ``row[k]``, without bounds checks, and ``row + k`` is the row from k on.

numba does not know that a row points into an array. In a function that holds a closure, or an
overload marked inline, it may drop a store to a row that is not read again. So use neither.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)

from estimators.compiled import Floats

Quad = Any
Row = Any

_VECTOR = ir.VectorType(ir.DoubleType(), 4)
_FUSE = ("contract", "nsz")
_SCRATCH = 128  # Enough for the square of the highest degree + 1.


class _QuadType(types.Type):
    pass


class _RowType(types.Type):
    pass


_QUAD, _ROW = _QuadType("quad"), _RowType("row of quads")
register_model(_QuadType)(lambda dmm, kind: models.PrimitiveModel(dmm, kind, _VECTOR))
register_model(_RowType)(lambda dmm, kind: models.PrimitiveModel(dmm, kind, _VECTOR.as_pointer()))


@register_jitable
def aligned(count: int) -> Floats:
    """Uninitialised doubles that start on a cache line. A vector that straddles two is slow."""
    memory = np.empty(count + 8)
    start = (64 - np.int64(memory.ctypes.data) % 64) // 8
    return memory[start : start + count]


def empty_quads(*shape: int) -> Floats:
    """An uninitialised, aligned array of shape (*shape, 4)."""
    return aligned(4 * math.prod(shape)).reshape(*shape, 4)


def _pack(builder: Any, lanes: Any) -> Any:
    vector = ir.Constant(_VECTOR, ir.Undefined)
    for index, lane in enumerate(lanes):
        vector = builder.insert_element(vector, lane, ir.IntType(32)(index))
    return vector


@intrinsic
def quad(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The quad with these four lanes."""
    return _QUAD(*[types.float64] * 4), lambda _, builder, __, lanes: _pack(builder, lanes)


@intrinsic
def lane_product(_: Any, p: Any, q: Any) -> Any:
    return _QUAD(_QUAD, _QUAD), lambda _, builder, __, args: builder.fmul(*args, flags=_FUSE)


@intrinsic
def transpose(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The columns of the matrix with these rows."""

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
def add_to_pair(_: Any, row: Any, p: Any, q: Any, factor: Any) -> Any:
    """Add p * factor to row[0] and q * factor to row[1], at once where a vector holds eight."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> None:
        def join(a: Any, b: Any) -> Any:
            return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), 8)(list(range(8))))

        pair, factors = join(args[1], args[2]), _pack(builder, [args[3]] * 4)
        target = builder.bitcast(args[0], pair.type.as_pointer())
        term = builder.fmul(pair, join(factors, factors), flags=_FUSE)
        builder.store(_add(builder, builder.load(target, align=8), term), target, align=8)

    return types.void(_ROW, _QUAD, _QUAD, types.float64), generate


@intrinsic
def any_nan(_: Any, p: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        lanes = builder.bitcast(builder.fcmp_unordered("uno", args[0], args[0]), ir.IntType(4))
        return builder.icmp_unsigned("!=", lanes, lanes.type(0))

    return types.boolean(_QUAD), generate


@intrinsic
def row_of(_: Any, array: Any) -> Any:
    """A contiguous array as a row. The row does not keep the array alive."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return builder.bitcast(data, _VECTOR.as_pointer())

    return _ROW(array), generate


@intrinsic
def scratch_row(_: Any) -> Any:
    """A short uninitialised row on the stack, which unrolled loops keep in registers."""
    return _ROW(), lambda _, builder, *__: cgutils.alloca_once(builder, _VECTOR, _SCRATCH)


@intrinsic
def scratch_numbers(_: Any) -> Any:
    """The same for plain doubles."""
    signature = types.CPointer(types.float64)()
    return signature, lambda _, builder, *__: cgutils.alloca_once(
        builder, _VECTOR.element, _SCRATCH
    )


def _define(function: Any, signature: Any, emit: Callable[..., Any]) -> None:
    """Give an operator a meaning when its first operand is a quad or a row."""

    @type_callable(function)
    def _(_: Any) -> Any:
        return lambda a, b, c=None: signature if a == signature.args[0] else None

    lower_builtin(function, *signature.args)(lambda _, builder, __, args: emit(builder, *args))


def _add(builder: Any, p: Any, q: Any) -> Any:
    return builder.fadd(p, q, flags=_FUSE)


def _scale(builder: Any, p: Any, factor: Any) -> Any:
    return builder.fmul(p, _pack(builder, [factor] * 4), flags=_FUSE)


def _load(builder: Any, row: Any, k: Any) -> Any:
    return builder.load(builder.gep(row, [k]), align=8)


def _store(builder: Any, row: Any, k: Any, value: Any) -> None:
    builder.store(value, builder.gep(row, [k]), align=8)


_define(operator.add, _QUAD(_QUAD, _QUAD), _add)
_define(operator.iadd, _QUAD(_QUAD, _QUAD), _add)
_define(operator.mul, _QUAD(_QUAD, types.float64), _scale)
_define(operator.imul, _QUAD(_QUAD, types.float64), _scale)
_define(operator.getitem, types.float64(_QUAD, types.intp), ir.IRBuilder.extract_element)
_define(operator.add, _ROW(_ROW, types.intp), lambda builder, row, k: builder.gep(row, [k]))
_define(operator.getitem, _QUAD(_ROW, types.intp), _load)
_define(operator.setitem, types.void(_ROW, types.intp, _QUAD), _store)
