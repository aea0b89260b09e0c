"""Formulas typed by users: parsed into a tree of known operations, and never executed."""

import ast
import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from analysis.errors import blaming
from analysis.theory.quadrature import closing_in
from estimators.inputs import unknown, whole_number
from estimators.types import Floats
from sim.formulas.operations import ELEMENTARY, STEPS, Node, evaluate
from sim.formulas.taylor import SIZE, VALUE, taylor

MAX_LENGTH = 2000
MAX_DEPTH = 100
_BLOCK = 2**15
_MOST_TURNS = 200

_CONSTANTS = {"pi": math.pi, "e": math.e}
_ALIASES = {"ln": "log", "arcsin": "asin", "arccos": "acos", "arctan": "atan"}
_ALIASES |= {"minimum": "min", "maximum": "max"}
_ARGUMENTS = dict.fromkeys([*ELEMENTARY, "abs", "sign", "floor", "ceil", "log10", "log2"], 1)
_ARGUMENTS |= {"min": 2, "max": 2, "where": 3}
BUILT_IN = (*_CONSTANTS, *_ALIASES, *_ARGUMENTS, "sum")
"""The names of the constants and the functions."""
_OPERATORS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
    **{ast.And: "and", ast.Or: "or"},
}


@dataclass(frozen=True)
class Formula:
    """A function of one variable, or of a few that have names. Build one with `parse`."""

    tree: Node
    names: frozenset[str] = field(repr=False)
    """The variable and the params that it mentions."""

    @property
    def constant(self) -> float | None:
        return self.tree if isinstance(self.tree, float) else None

    def __call__(self, x: Floats) -> Floats:
        if self.constant is not None:
            return np.full_like(x, self.constant)
        with np.errstate(all="ignore"):
            return evaluate(self.tree, x)

    def at(self, value: float) -> float:
        return float(self(np.array([float(value)]))[0]) if self.constant is None else self.constant

    def of(self, **variables: Any) -> Floats:
        """Evaluate a formula that was parsed with several variables, which broadcast together."""
        with np.errstate(all="ignore"):
            return np.broadcast_arrays(evaluate(self.tree, variables), *variables.values())[0]

    def write(self, x: Floats, out: Floats) -> None:
        """Put the values in `out`, a block at a time so that temporaries stay in the cache."""
        with np.errstate(all="ignore"):
            for start in range(0, len(out), _BLOCK):
                block, part = x[..., start : start + _BLOCK], out[start : start + _BLOCK]
                if (value := evaluate(self.tree, block, part, sample=True)) is not part:
                    part[:] = value

    def taylor(self, x: Floats, order: int, beside: Floats) -> tuple[Floats, Floats]:
        """Return the formula's Taylor coefficients, as `theory.distribution.Function` describes."""
        with np.errstate(all="ignore"):
            series = taylor(self.tree, x, order, beside)
        return series[:, VALUE], series[:, SIZE]

    def breakpoints(self, probes: Floats) -> Floats:
        """Return where a comparison, a step or a denominator changes sign among sorted probes."""
        found = [np.empty(0)]
        for tree in set(switches(self.tree)):
            switch = Formula(tree, self.names)
            sign = np.sign(switch(probes))
            change = np.flatnonzero(np.abs(np.diff(sign)) > 0)[:2000]
            if not len(change):
                continue
            match tree:  # The usual switches need no search.
                case ("x",):
                    found.append(np.zeros(1))
                    continue
                case ("-", ("x",), float(at)):
                    found.append(np.array([at + 0.0]))
                    continue
            low, high, start = probes[change], probes[change + 1], sign[change]
            for _ in range(120):
                middle = (low + high) / 2
                if np.all((middle == low) | (middle == high)):
                    break
                same = np.sign(switch(middle)) == start
                low, high = np.where(same, middle, low), np.where(same, high, middle)
            # A root at 0 is approached for ever.
            root = np.where(np.abs(switch(low)) < np.abs(switch(high)), low, high)
            found.append(np.where(np.abs(root) <= 4 * (high - low), 0.0, root))
        return np.unique(np.concatenate(found))

    def landmarks(self, probes: Floats) -> Floats:
        """Return where a part of the formula is 0 or turns, and the ends of the sorted probes.

        A peak or a piece that is narrower than the probes' spacing lies at one of these. Parts are
        taken from the inside out, and each is looked at closely near the landmarks found so far.
        """
        if self.constant is not None:
            return np.empty(0)
        found, x = probes[[0, -1]], probes
        for tree in dict.fromkeys(_inner_parts(self.tree)):
            new = np.setdiff1d(_turns(Formula(tree, self.names), x), found)
            if len(new):
                found = np.union1d(found, new)
                x = np.unique(np.concatenate([x, new, closing_in(new, probes)[0]]))
        # Close to a pole or to 0/0 there is only rounding to be seen.
        singular = np.append(self.breakpoints(probes), probes[[0, -1]])
        singular = singular[~np.isfinite(self(singular))]
        beside = np.searchsorted(probes, singular)[:, None] + np.array([0, 1])
        return found[~np.isin(np.searchsorted(probes, found), beside) & np.isfinite(self(found))]


def parse(
    text: Any,
    variable: str | tuple[str, ...] | None = "x",
    params: Mapping[str, float] | None = None,
    reductions: tuple[str, ...] = (),
) -> Formula:
    """Parse a formula, or raise a ValueError that says what is wrong with it.

    `reductions` allows `sum` or `prod`, whose nodes the caller completes.

    Examples
    --------
    >>> parse("a * x^2 + (x > 1)", params={"a": 3})(np.array([1.0, 2.0]))
    array([ 3., 13.])
    """
    if isinstance(text, bool) or not isinstance(text, str | int | float):
        raise ValueError(f"must be a number or a formula, not {str(text)[:60]}")
    source = " ".join(str(text).split())
    if len(source) > MAX_LENGTH:
        raise ValueError(f"the formula has {len(source):,} characters; the limit is {MAX_LENGTH:,}")
    try:
        with warnings.catch_warnings(action="ignore"):
            syntax = ast.parse(source.replace("^", "**").replace("−", "-"), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        cut = source.count("(") > source.count(")")
        hint = "; in YAML braces, a formula with a comma needs quotes" if cut else ""
        raise ValueError(
            f"cannot read {source[:60]!r} as a formula such as 2*sin(x)^2{hint}"
        ) from None
    known: dict[str, Node] = {**_CONSTANTS, **{k: float(v) for k, v in (params or {}).items()}}
    if isinstance(variable, tuple):
        known |= {name: ("named", name) for name in variable}
    elif variable:
        known[variable] = ("x",)
    tree = _convert(syntax, known, _ARGUMENTS | dict.fromkeys(reductions, 1), 0)
    called = {id(node.func) for node in ast.walk(syntax) if isinstance(node, ast.Call)}
    names = {n.id for n in ast.walk(syntax) if isinstance(n, ast.Name) and id(n) not in called}
    return Formula(tree, frozenset(names))


def number(value: Any) -> float:
    """Read a finite number, which may be written as a formula such as 1/10."""
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"must be a finite number, not {value}")
    constant = parse(value, None).constant
    assert constant is not None
    return constant


def count(key: str, value: Any, least: int, most: int) -> int:
    """Read a whole number from `least` to `most`, which may be written as 1e4 or as text."""
    with blaming(key):
        if isinstance(value, bool):
            raise ValueError(f"must be a whole number, not {value}")
        exact: Any = value if isinstance(value, Integral) else number(value)
        return whole_number(key, int(exact) if exact == int(exact) else exact, least, most)


def _convert(
    syntax: ast.AST, known: Mapping[str, Node], functions: Mapping[str, int], depth: int
) -> Node:
    if depth > MAX_DEPTH:
        raise ValueError(f"the formula nests more than {MAX_DEPTH} operations deep")

    def convert(child: ast.AST) -> Node:
        return _convert(child, known, functions, depth + 1)

    match syntax:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            return fold("+", float(value) if abs(value) < 1e308 else math.inf, 0.0)
        case ast.Tuple():
            raise ValueError(
                "a comma is ambiguous: write a list in brackets, and 1000 or 0.5 with none"
            )
        case ast.Name(id=name):
            if name not in known:
                raise ValueError(f"the name {unknown(name, known)}")
            return known[name]
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return convert(operand)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return fold("*", -1.0, convert(operand))
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return fold("==", convert(operand), 0.0)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return fold(_OPERATORS[type(op)], convert(left), convert(right))
        case ast.BinOp(
            left=ast.Compare() as left, op=ast.BitAnd() | ast.BitOr() as op, right=right
        ):
            return fold(
                "and" if isinstance(op, ast.BitAnd) else "or", convert(left), convert(right)
            )
        case ast.BoolOp(op=op, values=[first, *rest]):
            other = rest[0] if len(rest) == 1 else ast.BoolOp(op, rest)
            return fold(_OPERATORS[type(op)], convert(first), convert(other))
        case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in _OPERATORS:
            return fold(_OPERATORS[type(op)], convert(left), convert(right))
        case ast.Compare(left=left, ops=[op, op2], comparators=[ast.Name() as middle, right]):
            tests = ast.Compare(left, [op], [middle]), ast.Compare(middle, [op2], [right])
            return fold("and", *map(convert, tests))
        case ast.Call(func=ast.Name(id=name), args=args, keywords=[]):
            name = _ALIASES.get(name, name)
            if name not in functions:
                raise ValueError(f"the function {unknown(name, functions)}")
            if len(args) != functions[name]:
                raise ValueError(f"{name} takes {functions[name]} argument(s), not {len(args)}")
            if name in ("sum", "prod"):
                return name, convert(args[0])
            if name in ("log10", "log2"):
                return fold("/", fold("log", convert(args[0])), math.log(int(name[3:])))
            return fold(name, *map(convert, args))
    if isinstance(syntax, ast.Attribute) and depth == 0 and syntax.attr[0] != "_":
        raise ValueError(f"a function of your own is given as {{_target_: {ast.unparse(syntax)}}}")
    raise ValueError(
        "a formula holds only numbers, names, arithmetic, comparisons and functions, "
        f"not {type(getattr(syntax, 'op', syntax)).__name__.lower()} syntax"
    )


def fold(operation: str, *operands: Node, finite: bool = True) -> Node:
    """Return the node of an operation, or its value if all its operands are constant.

    A value that is not finite is refused, unless `finite` is false.
    """
    if not all(isinstance(operand, float) for operand in operands):
        return (operation, *operands)
    with np.errstate(all="ignore"):
        value = float(evaluate((operation, *operands), np.empty(0)))
    if finite and not math.isfinite(value):
        shown = ", ".join(f"{operand:g}" for operand in operands)
        raise ValueError(f"a part of the formula is not a finite number: {operation} of {shown}")
    return value


def _inner_parts(node: Node) -> Iterator[Node]:
    """Yield the subformulas that anything but a sum or a constant factor acts on, inner first."""
    if isinstance(node, float):
        return
    operation, *operands = node
    varying = [operand for operand in operands if not isinstance(operand, float)]
    for operand in varying:
        yield from _inner_parts(operand)
    scaled = (operation == "*" and len(varying) == 1) or (
        operation == "/" and isinstance(operands[1], float)
    )
    if operation not in ("+", "-") and not scaled:
        yield from varying
        if operation in ("min", "max", "<", "<=", ">", ">="):
            yield ("-", *operands)


def _turns(part: Formula, x: Floats) -> Floats:
    """Return where |part| has a local minimum or maximum.

    If there are many, none is returned, since the scan x then shows them all.
    """
    size = np.abs(part(x))
    with np.errstate(all="ignore"):
        moving = np.flatnonzero(np.abs(np.diff(size)) > 1e-12 * size[1:])
    rising = size[moving + 1] > size[moving]
    turn = np.flatnonzero(rising[1:] != rising[:-1])
    if not 0 < len(turn) <= _MOST_TURNS:
        return np.empty(0)
    low, high = x[moving[turn]], x[moving[turn + 1] + 1]
    sign, rows = np.where(rising[turn], -1, 1)[:, None], np.arange(len(turn))
    for _ in range(8):  # Each round narrows the brackets 64 times.
        grid = np.linspace(low, high, 129, axis=1)
        best = np.nan_to_num(sign * np.abs(part(grid)), nan=np.inf).argmin(axis=1)
        low, high = grid[rows, np.maximum(best - 1, 0)], grid[rows, np.minimum(best + 1, 128)]
    return grid[rows, best]


def switches(node: Node) -> Iterator[Node]:
    """Yield the subformulas at whose changes of sign the formula may stop being smooth."""
    if isinstance(node, float) or node[0] == "named":
        return
    operation, *operands = node
    for operand in operands:
        yield from switches(operand)
    if operation in ("floor", "ceil"):
        yield ("sin", ("*", math.pi, operands[0]))
    elif operation == "tan":
        yield ("cos", operands[0])
    elif operation == "/":
        yield operands[1]
    elif operation in ("abs", "sign", "sqrt", "log", "**"):
        yield operands[0]
    elif operation in ("min", "max") or (operation in STEPS and operation not in ("and", "or")):
        yield ("-", *operands)
