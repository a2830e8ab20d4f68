"""Pure scalar expressions. They are interned, so equal expressions are the same object.

Index arithmetic is kept as a polynomial in normal form. That makes strides, equal shapes and
overlap a matter of subtraction, whether sizes are constants or not.
"""

from __future__ import annotations

import enum
import functools
import itertools
import operator
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tracelab.graph.types import ScalarType, constant_key

INT = ScalarType(int)
BOOL = ScalarType(bool)
DOUBLE = ScalarType(np.float64)
POINTER = ScalarType(memoryview)  # An address: of array data, or of a Python object.

INT_MIN, INT_MAX = -(2**63), 2**63 - 1
LONGEST = 2**48  # No axis of an array in memory is longer.


class Kind(enum.Enum):
    """What an expression computes, as `args; detail`."""

    CONST = enum.auto()  # ; the number.
    VAR = enum.auto()
    SUM = enum.auto()  # *terms; (constant, coefficients). Wraps at 64 bits.
    PRODUCT = enum.auto()  # *factors.
    PRIMITIVE = enum.auto()  # *operands; name. See `codegen.primitives`.
    READ = enum.auto()  # *index; Buffer.
    ELEMENT = enum.auto()  # *operands; Operation. One element of a graph node.
    FAILS = enum.auto()  # An ELEMENT. Whether NumPy or CPython would raise or warn instead.
    FOLD = enum.auto()  # body, *extents; (reduction, variables, outermost first).
    FIELD = enum.auto()  # *objects; (name, parameter). Looks into a Python object.


_serials = itertools.count()
_serial = operator.attrgetter("serial")
_interned: dict[Hashable, weakref.ref[Expr]] = {}


class Expr:
    __slots__ = (
        "__weakref__",
        "args",
        "depth",
        "detail",
        "free",
        "kind",
        "serial",
        "type",
        "volatile",
    )

    def __init__(self, kind: Kind, args: tuple[Expr, ...], type: ScalarType, detail: Any) -> None:
        self.kind = kind
        self.args = args
        self.type = type
        self.detail = detail
        self.serial = next(_serials)
        self.depth: int = 1 + max([arg.depth for arg in args], default=0)
        self.free: frozenset[Var] = frozenset().union(*[arg.free for arg in args])
        if kind is Kind.FOLD:
            self.free -= frozenset(detail[1])
        # Whether its value depends on when it is evaluated.
        self.volatile: bool = kind is Kind.READ or any(arg.volatile for arg in args)

    @property
    def value(self) -> Any:
        """The number that it is known to be, or None."""
        return self.detail if self.kind is Kind.CONST else None

    def __add__(self, other: Expr | int) -> Expr:
        return polynomial(add_terms(terms(self), index(other), 1))

    def __mul__(self, other: Expr | int) -> Expr:
        return dot([self], [index(other)])

    def __neg__(self) -> Expr:
        return self * -1

    def __sub__(self, other: Expr | int) -> Expr:
        return polynomial(add_terms(terms(self), index(other), -1))


class Var(Expr):
    """A named number. An integer lies in `[low, high]`, and `hint` is a likely value of it."""

    __slots__ = ("high", "hint", "low", "name")

    def __init__(
        self,
        name: str,
        type: ScalarType = INT,
        *,
        low: Expr | int = INT_MIN,
        high: Expr | int = INT_MAX,
        hint: int = 64,
        mutable: bool = False,
    ) -> None:
        self.name = name
        self.low = index(low)
        self.high = index(high)
        self.hint = hint
        super().__init__(Kind.VAR, (), type, None)
        self.free = frozenset((self,))
        self.volatile = mutable

    @property
    def extent(self) -> Expr:
        """The number of trips of a counter that starts at zero."""
        return self.high + 1


@dataclass(eq=False)
class Buffer:
    """Memory, seen as an array. Buffers may overlap only if their `roots` meet."""

    name: str
    type: ScalarType
    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...]  # In elements.
    pointer: Var
    roots: frozenset[Hashable]
    owner: Var | None = None  # The NumPy array that it is, if it is or may be one.
    apart: frozenset[Var] = frozenset()  # Pointers to other memory, even if of the same roots.
    _flat: Buffer | None = field(default=None, repr=False)

    def may_overlap(self, other: Buffer) -> bool:
        known_apart = other.pointer in self.apart or self.pointer in other.apart
        return not known_apart and not self.roots.isdisjoint(other.roots)

    def at(self, position: Sequence[Expr]) -> Expr:
        return make(Kind.READ, position, self.type, self)

    def seen_as(self, name: str, shape: Sequence[Expr], strides: Sequence[Expr]) -> Buffer:
        return replace(self, name=name, shape=tuple(shape), strides=tuple(strides), _flat=None)

    def flat(self) -> Buffer:
        if self.strides == (ONE,):
            return self
        if self._flat is None:
            self._flat = self.seen_as(f"{self.name}.flat", [product(self.shape)], [ONE])
        return self._flat


@dataclass(frozen=True)
class Operation:
    """What an ELEMENT does: a graph operation, or "convert" or "assign" between types."""

    op: str
    attrs: tuple[tuple[str, Any], ...] = ()
    scalar: bool = False  # NumPy would compute it on scalars, not in an array loop.
    cost: float = 1.0


def make(kind: Kind, args: Iterable[Expr], type: ScalarType, detail: Any = None) -> Expr:
    args = tuple(args)
    # Ctrl-C is lost in a callback that runs Python, as a `WeakValueDictionary`'s does. This one
    # runs none, since a frozenset remembers its hash.
    key = frozenset([(kind, args, type, constant_key(detail) if kind is Kind.CONST else detail)])
    known = _interned.get(key)
    if known is None or (expr := known()) is None:
        expr = Expr(kind, args, type, detail)
        _interned[key] = weakref.ref(expr, functools.partial(_interned.pop, key))
    return expr


def const(value: Any, of: ScalarType | None = None) -> Expr:
    if type(value) is int and of is None:
        return _integer(value)
    return make(Kind.CONST, (), of or ScalarType(type(value)), value)


@functools.lru_cache(maxsize=4096)
def _integer(value: int) -> Expr:
    return make(Kind.CONST, (), INT, value)


def index(value: Expr | int) -> Expr:
    return value if isinstance(value, Expr) else const(int(value))


def primitive(name: str, type: ScalarType, *args: Expr) -> Expr:
    return make(Kind.PRIMITIVE, args, type, name)


def field_of(obj: Expr, name: str, type: ScalarType, parameter: Any = None) -> Expr:
    return make(Kind.FIELD, [obj], type, (name, parameter))


ZERO, ONE = const(0), const(1)
TRUE, FALSE = const(True), const(False)
NULL = const(None, POINTER)

Terms = dict[tuple[Expr, ...], int]


def terms(expr: Expr) -> Terms:
    """An integer expression as coefficients by their factors."""
    if expr.kind is Kind.CONST:
        return {(): expr.detail}
    if expr.kind is not Kind.SUM:
        return {_factors(expr): 1}
    constant, coefficients = expr.detail
    return {(): constant, **dict(zip(map(_factors, expr.args), coefficients, strict=True))}


def add_terms(total: Terms, more: Expr, factor: int) -> Terms:
    """Add `more * factor` to `total`, in place."""
    for monomial, coefficient in terms(more).items():
        total[monomial] = total.get(monomial, 0) + coefficient * factor
    return total


def _factors(expr: Expr) -> tuple[Expr, ...]:
    return expr.args if expr.kind is Kind.PRODUCT else (expr,)


def recency(monomial: tuple[Expr, ...]) -> list[int]:
    """The key that puts the terms of a sum in order."""
    return [factor.serial for factor in reversed(monomial)]


def polynomial(total: Terms) -> Expr:
    constant = total.get((), 0)
    monomials = [monomial for monomial, coefficient in total.items() if monomial and coefficient]
    if not monomials:
        return const(constant)
    monomials.sort(key=recency)
    args = [each[0] if len(each) == 1 else make(Kind.PRODUCT, each, INT) for each in monomials]
    coefficients = tuple(total[monomial] for monomial in monomials)
    if constant == 0 and coefficients == (1,):
        return args[0]
    return make(Kind.SUM, args, INT, (constant, coefficients))


def product(factors: Iterable[Expr]) -> Expr:
    result = ONE
    for factor in factors:
        result = result * factor
    return result


def dot(left: Iterable[Expr], right: Iterable[Expr]) -> Expr:
    total: Terms = {}
    for x, y in zip(left, right, strict=True):
        for (ours, a), (theirs, b) in itertools.product(terms(x).items(), terms(y).items()):
            monomial = (
                tuple(sorted(ours + theirs, key=_serial)) if ours and theirs else ours or theirs
            )
            total[monomial] = total.get(monomial, 0) + a * b
    return polynomial(total)


def offset(read: Expr) -> Expr:
    """How many elements from its buffer's pointer a READ lies."""
    return dot(read.args, read.detail.strides)


def slope(expr: Expr, var: Var) -> Expr | None:
    """By how much an integer grows with `var`, or None if it is not linear in it."""
    if var not in expr.free:
        return ZERO
    total: Terms = {}
    for monomial, coefficient in terms(expr).items():
        dependent = [factor for factor in monomial if var in factor.free]
        if dependent == [var]:
            total[tuple(factor for factor in monomial if factor is not var)] = coefficient
        elif dependent:
            return None
    return polynomial(total)


def select(condition: Expr, yes: Expr, no: Expr) -> Expr:
    if condition.kind is Kind.CONST or yes is no:
        return yes if condition.detail else no
    return primitive("select", yes.type, condition, yes, no)


def negate(condition: Expr) -> Expr:
    if condition.kind is Kind.CONST:
        return const(not condition.detail)
    return primitive("not", BOOL, condition)


def all_of(conditions: Iterable[Expr]) -> Expr:
    result = TRUE
    for condition in dict.fromkeys(conditions):
        if condition is FALSE:
            return FALSE
        if condition is not TRUE:
            result = condition if result is TRUE else primitive("and", BOOL, result, condition)
    return result


def fold(reduction: str, body: Expr, variables: Sequence[Var], type: ScalarType) -> Expr:
    extents = [var.extent for var in variables]
    return make(Kind.FOLD, (body, *extents), type, (reduction, tuple(variables)))


def rebuild(expr: Expr, args: Sequence[Expr]) -> Expr:
    """The same operation on other arguments."""
    if tuple(args) == expr.args:
        return expr
    if expr.kind is Kind.SUM:
        constant, coefficients = expr.detail
        return dot(args, map(const, coefficients)) + const(constant)
    if expr.kind is Kind.PRODUCT:
        return product(args)
    return make(expr.kind, args, expr.type, expr.detail)


def rewrite(roots: Iterable[Expr], rule: Callable[[Expr], Expr | None]) -> list[Expr]:
    """Replace, from the top down, each expression for which `rule` gives another."""
    done: dict[Expr, Expr] = {}

    def visit(expr: Expr) -> Expr:
        if expr not in done:
            done[expr] = rule(expr) or rebuild(expr, [visit(arg) for arg in expr.args])
        return done[expr]

    return [visit(root) for root in roots]


def substitute(expr: Expr, values: Mapping[Var, Expr]) -> Expr:
    def rule(part: Expr) -> Expr | None:
        if part.free.isdisjoint(values):
            return part
        if part.kind is Kind.FOLD:
            mentioned = frozenset(values).union(*[value.free for value in values.values()])
            if not mentioned.isdisjoint(part.detail[1]):
                return substitute(_with_new_counters(part), values)
        return values[part] if isinstance(part, Var) else None

    return rewrite([expr], rule)[0]


def _with_new_counters(total: Expr) -> Expr:
    """The same fold, whose counters nothing else mentions."""
    reduction, counters = total.detail
    new = {var: Var(var.name, low=var.low, high=var.high, hint=var.hint) for var in counters}
    args = [substitute(arg, new) for arg in total.args]
    return make(Kind.FOLD, args, total.type, (reduction, tuple(new.values())))


def walk(roots: Iterable[Expr]) -> Iterator[Expr]:
    """Each distinct subexpression, once."""
    pending = list(dict.fromkeys(roots))[::-1]
    seen = set(pending)
    while pending:
        expr = pending.pop()
        yield expr
        for arg in reversed(expr.args):
            if arg not in seen:
                seen.add(arg)
                pending.append(arg)


def reads(roots: Iterable[Expr]) -> list[Expr]:
    return [expr for expr in walk(roots) if expr.kind is Kind.READ]
