"""The statements of a kernel."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from tracelab.backend.abi.deopt import Exit, PythonCall
from tracelab.backend.loops.bounds import counter
from tracelab.backend.loops.expr import Buffer, Expr, Kind, Var, substitute, walk


class Storage(enum.Enum):
    STACK = "stack"
    SCRATCH = "scratch"  # Heap memory that the kernel keeps from one trip to the next.
    RESULT = "result"  # A NumPy array.


@dataclass(eq=False)
class Statement:
    def operands(self) -> Iterable[Expr]:
        """The expressions in the statement itself, its blocks aside."""
        for value in vars(self).values():
            if isinstance(value, Expr):
                yield value
            elif isinstance(value, tuple):
                yield from value

    def with_operands(self, change: Callable[[Expr], Expr]) -> Self:
        """The same statement on other expressions. `change` must leave variables alone."""
        fields: dict[str, Any] = {}
        for name, value in vars(self).items():
            if isinstance(value, Expr | tuple):
                fields[name] = (
                    change(value) if isinstance(value, Expr) else tuple(map(change, value))
                )
        return dataclasses.replace(self, **fields)

    def blocks(self) -> list[Body]:
        return [value for value in vars(self).values() if isinstance(value, list)]


Body = list[Statement]
Around = tuple[Statement, ...]  # The statements whose blocks hold one, outermost first.


@dataclass(eq=False)
class Line(Statement):
    """What follows in its block, up to the next one, does the work of these nodes of the graph."""

    nodes: dict[int, int]  # The line of the user's source, by the node's id.


@dataclass(eq=False)
class Checkpoint(Statement):
    """Python could take over here. It does nothing, and tells passes where they may fail."""

    exit: Exit


@dataclass(eq=False)
class Let(Statement):
    """Defines a variable, or gives a mutable one a new value."""

    var: Var
    value: Expr


@dataclass(eq=False)
class Write(Statement):
    target: Expr  # A READ.
    value: Expr


@dataclass(eq=False)
class Guard(Statement):
    condition: Expr
    exit: Exit  # Taken unless the condition holds.


@dataclass(eq=False)
class Leave(Statement):
    exit: Exit


@dataclass(eq=False)
class If(Statement):
    condition: Expr
    then: Body
    otherwise: Body = field(default_factory=list)


@dataclass(eq=False)
class For(Statement):
    """Runs `var` over `range(start, stop)`."""

    var: Var
    start: Expr
    stop: Expr
    body: Body
    independent: bool = False  # No trip touches what another one writes.
    # For a loop of the user's: where it leaves if it is interrupted at the start of a trip.
    interrupt: Exit | None = None


@dataclass(eq=False)
class While(Statement):
    body: Body
    interrupt: Exit


@dataclass(eq=False)
class Jump(Statement):
    out: bool  # `break`, not `continue`.


@dataclass(eq=False)
class Allocate(Statement):
    """Points a dense buffer at memory, which is none of that at the pointers in `avoid`.

    For a result, those are NumPy arrays, which must stay alive.
    """

    buffer: Buffer
    storage: Storage
    exit: Exit | None  # The stack never runs out.
    avoid: tuple[Expr, ...] = ()
    pool: Var | None = None  # Scratch memory is shared with all that name the same pool.
    zeroed: bool = False  # Never on the stack.

    def operands(self) -> Iterable[Expr]:
        return (*self.buffer.shape, *self.avoid)


@dataclass(eq=False)
class Release(Statement):
    """Frees the scratch memory of the buffer's pool."""

    buffer: Buffer


@dataclass(eq=False)
class Map(Statement):
    """A loop nest that, at each point, computes all its values and then writes them.

    Unless it is `ordered`, no point touches what another one writes.
    """

    variables: tuple[Var, ...]
    targets: tuple[Expr, ...]
    values: tuple[Expr, ...]
    ordered: bool = False
    parallel: bool = False  # Threads may share its outermost loop.

    def inputs(self) -> list[Expr]:
        return [*self.values, *[position for target in self.targets for position in target.args]]

    def outputs(self) -> list[Expr]:
        return list(self.targets)

    def counters(self) -> tuple[Var, ...]:
        return self.variables

    def inner_counters(self) -> set[Var]:
        """Those that run within one point."""
        folds = [each for each in walk(self.inputs()) if each.kind is Kind.FOLD]
        own = self.counters()[len(self.variables) :]
        return {*own, *[var for each in folds for var in each.detail[1]]}

    def renamed(self, variables: Sequence[Var] | None = None) -> Self:
        """The same nest over these variables, or over new ones."""
        variables = variables or [counter(var.extent, var.name) for var in self.variables]
        return self.moved(dict(zip(self.variables, variables, strict=True)), variables)

    def moved(self, places: Mapping[Var, Expr], variables: Sequence[Var]) -> Self:
        """The same nest over other variables, in terms of which `places` gives its own."""
        return dataclasses.replace(
            self,
            variables=tuple(variables),
            targets=tuple(substitute(target, places) for target in self.targets),
            values=tuple(substitute(value, places) for value in self.values),
        )


@dataclass(eq=False, kw_only=True)
class RowReduction(Map):
    """A nest over rows that also reduces `item` across them, for each `lane` and `part` of them."""

    reduction: str
    item: Expr
    part: Var
    lane: Var
    partial: Expr  # Where that goes.

    def inputs(self) -> list[Expr]:
        return [*super().inputs(), self.item]

    def outputs(self) -> list[Expr]:
        return [*self.targets, self.partial]

    def counters(self) -> tuple[Var, ...]:
        return (*self.variables, self.part, self.lane)

    def moved(self, places: Mapping[Var, Expr], variables: Sequence[Var]) -> Self:
        nest = super().moved(places, variables)
        return dataclasses.replace(nest, item=substitute(self.item, places))


@dataclass(eq=False)
class ParallelFor(Statement):
    """A loop over `range(stop)` whose trips may run on several threads, without the GIL."""

    var: Var
    stop: Expr
    work: Expr  # Of all trips, in simple operations.
    body: Body
    independent: bool = False  # As for `For`: its body holds no scratch space.
    atomic: bool = False  # Stopped midway, it would leave arrays at different trips of a loop.
    interrupt: Exit | None = None  # Where Ctrl-C leaves. Without one, it runs to its end.


@dataclass(eq=False)
class Safepoint(Statement):
    """Counts work. Enough of it releases the GIL and, given an exit, looks for signals."""

    work: Expr
    exit: Exit | None = None


@dataclass(eq=False)
class InterruptCheck(Statement):
    """Counts work in the middle of a statement. Enough of it looks for signals, which may raise."""

    work: Expr
    exit: Exit | None  # None in a `ParallelFor`, which then leaves through its own.


@dataclass(eq=False)
class Gemm(Statement):
    """`c = a @ b` in BLAS. Each matrix is its first element, as a READ."""

    matrices: tuple[Expr, Expr, Expr]  # a, b, c
    leading: tuple[Expr, Expr, Expr]
    sizes: tuple[Expr, Expr, Expr]  # m, n, k
    transposed: tuple[Expr, Expr]


@dataclass(eq=False)
class Syrk(Statement):
    """The upper triangle of `c = a @ a.T` in BLAS, where `a` may be stored transposed."""

    matrices: tuple[Expr, ...]  # a, c
    leading: Expr
    sizes: tuple[Expr, ...]  # n, k
    transposed: Expr


@dataclass(eq=False)
class Invoke(Statement):
    """Calls a routine, which may have effects, and defines `var` as its result."""

    var: Var
    symbol: str
    args: tuple[Expr, ...]
    needs_gil: bool = False
    is_timed: bool = False  # Only the clock can tell how much work it was.
    exit: Exit | None = (
        None  # Taken if it gives zero. It has then set an error, so is not repeated.
    )
    read_only: tuple[Expr, ...] = ()  # The addresses among `args` that it does not write to.


@dataclass(eq=False)
class Callout(Statement):
    """Calls one of the program's Python functions. `var` lasts until it does so again.

    Numbers are boxed, and pointers are objects. If it raises, the kernel leaves through `exit`.
    """

    var: Var
    name: str
    number: int
    args: tuple[Expr, ...]
    exit: Exit


@dataclass(eq=False)
class Access(Statement):
    """Works on the list or tuple that is its first argument. See `graph.items`.

    A null pointer stands for None. It leaves through `exit` if an index is out of range, or an
    item is not a `cls`.
    """

    results: tuple[Var, ...]
    name: str
    args: tuple[Expr, ...]
    is_list: bool
    cls: type
    exit: Exit


@dataclass
class Program:
    """A kernel. `arguments` point at the Python objects that it is called with."""

    arguments: list[Var]
    checks: Body  # Of the arguments' layout. They also unpack them.
    body: Body  # It starts with the checkpoint before the kernel.
    # What it returns, if that is only numbers and new arrays; else its last exit has a deopt.
    results: list[Expr] | None
    calls: list[PythonCall]
    aligned: bool  # Otherwise an element may lie at any address.
    # The pointers of arguments that were made after the checkpoint before the kernel.
    private: frozenset[Var] = frozenset()

    def exits(self) -> list[Exit]:
        """All that it can take, by their numbers. The first is the checkpoint before the kernel."""
        entry = self.body[0]
        assert isinstance(entry, Checkpoint)
        return list(dict.fromkeys([entry.exit, *filter(None, map(exit_of, statements(self.body)))]))


def statements(body: Body) -> Iterator[Statement]:
    """Every statement, each before those of its blocks."""
    for statement in body:
        yield statement
        for block in statement.blocks():
            yield from statements(block)


def replace_each(
    body: Body, rule: Callable[[Statement, Around], Body | None], around: Around = ()
) -> bool:
    """Put what `rule` gives in the place of each statement, inner ones first. True if it did."""
    changed = False
    out: Body = []
    for statement in body:
        for block in statement.blocks():
            changed |= replace_each(block, rule, (*around, statement))
        replacement = rule(statement, around)
        changed |= replacement is not None
        out += [statement] if replacement is None else replacement
    body[:] = out
    return changed


def falls_through(body: Body) -> bool:
    """Whether some path reaches its end."""
    return not any(
        isinstance(each, Leave | Jump)
        or (isinstance(each, If) and not any(map(falls_through, each.blocks())))
        for each in body
    )


def exit_of(statement: Statement) -> Exit | None:
    """The exit that a statement itself can take."""
    if isinstance(statement, For | While | ParallelFor):
        return statement.interrupt
    if isinstance(
        statement, Guard | Leave | Allocate | Safepoint | InterruptCheck | Callout | Access | Invoke
    ):
        return statement.exit
    return None


def buffers(body: Body) -> Iterator[Buffer]:
    """The buffers that are read or written, with repeats."""
    operands = [operand for statement in statements(body) for operand in statement.operands()]
    return (expr.detail for expr in walk(operands) if expr.kind is Kind.READ)
