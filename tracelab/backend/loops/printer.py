"""A kernel as Python-like text, for people to read. Nothing runs it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from tracelab.backend.abi.deopt import Exit, ExitKind
from tracelab.backend.loops.expr import Buffer, Expr, Kind, Var, walk
from tracelab.backend.loops.statements import (
    Access,
    Allocate,
    Body,
    Callout,
    Checkpoint,
    For,
    Gemm,
    Guard,
    If,
    InterruptCheck,
    Invoke,
    Jump,
    Leave,
    Let,
    Line,
    Map,
    ParallelFor,
    Release,
    RowReduction,
    Safepoint,
    Statement,
    Syrk,
    While,
    Write,
)
from tracelab.graph import syntax
from tracelab.graph.syntax import ATOM, COMPARE, NOT, PRODUCT, SUM, Expression

_INFIX = {
    **dict.fromkeys(("add", "add_unordered"), ("+", SUM)),
    **dict.fromkeys(("multiply", "multiply_unordered"), ("*", PRODUCT)),
    **{symbol: (symbol, COMPARE) for symbol in ("<", "<=", "==")},
    "floordiv": ("//", PRODUCT),
    "and": ("and", NOT),
    "or": ("or", NOT),
}

_ACCESSES = {
    "length": "len({})",
    "read": "{}[{}]",
    "read_or": "item_or({}, {})",
    "write": "{}[{}] = {}",
    "append": "{}.append({})",
    "pop": "{}.pop()",
}


def _number(exit: Exit) -> str:
    return "" if exit.number is None else str(exit.number)


def _comment(line: Line) -> str:
    """As in `# line 7, 12; nodes 3-5, 9`, which the explorer reads."""
    ids = sorted(line.nodes)
    firsts = [each for each in ids if each - 1 not in line.nodes]
    lasts = [each for each in ids if each + 1 not in line.nodes]
    runs = [f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True)]
    numbers = map(str, sorted(set(line.nodes.values())))
    return f"# line {', '.join(numbers)}; nodes {', '.join(runs)}"


def text_of(body: Body, header: str, *, final: bool = True) -> str:
    """Unless it is `final`, it shows the checkpoints, and names what a statement uses twice."""
    printer = _Printer(final)
    printer.block(body, 1)
    return "\n".join([header, *printer.lines])


def _shared(statement: Statement) -> dict[Expr, Var | None]:
    operands = list(statement.operands())
    uses = Counter([*operands, *[arg for expr in walk(operands) for arg in expr.args]])
    computed = (Kind.ELEMENT, Kind.PRIMITIVE, Kind.FOLD)
    return {expr: None for expr, count in uses.items() if count > 1 and expr.kind in computed}


class _Printer:
    def __init__(self, final: bool) -> None:
        self.lines: list[str] = []
        self._final = final
        self._names: dict[Var, str] = {}
        self._taken: Counter[str] = Counter()
        self._shared: dict[Expr, Var | None] = {}  # With its name, once it has been written.

    def name(self, var: Var) -> str:
        if var not in self._names:
            self._taken[var.name] += 1
            count = self._taken[var.name]
            joint = "_" if var.name[-1].isdigit() else ""
            self._names[var] = var.name if count == 1 else f"{var.name}{joint}{count}"
        return self._names[var]

    def array(self, buffer: Buffer) -> str:
        return self.name(buffer.pointer) + buffer.name.removeprefix(buffer.pointer.name)

    def block(self, body: Body, depth: int) -> None:
        start = len(self.lines)
        line = None  # That of the next statement, unless it has been written.
        for statement in body:
            if isinstance(statement, Line):
                line = statement
            elif text := self.statement(statement):
                if line:
                    self.lines.append("    " * depth + _comment(line))
                line = None
                self.lines.append("    " * depth + text)
            for place, block in enumerate(statement.blocks()):
                if place and block:
                    self.lines.append("    " * depth + "else:")
                if block or not place:
                    self.block(block, depth + 1)
        if len(self.lines) == start:
            self.lines.append("    " * depth + "pass")

    def statement(self, statement: Statement) -> str:
        text = self.text
        self._shared = {} if self._final else _shared(statement)
        match statement:
            case Map():
                return self.nest(statement)
            case Checkpoint(exit):
                return "" if self._final else f"checkpoint({_number(exit)})"
            case InterruptCheck():
                return "check_interrupt()"
            case Let(var, value):
                return f"{self.name(var)} = {text(value)}"
            case Write(target, value):
                return f"{text(target)} = {text(value)}"
            case Guard(condition, exit):
                failing = condition.kind is Kind.PRIMITIVE and condition.detail == "not"
                test = text(condition.args[0]) if failing else f"not {text(condition, COMPARE)}"
                return f"if {test}: {self.leave(exit)}"
            case Leave(exit):
                return self.leave(exit)
            case If(condition):
                return f"if {text(condition)}:"
            case For(var, start, stop):
                bounds = text(stop) if start.value == 0 else self.listed((start, stop))
                return f"for {self.name(var)} in range({bounds}):"
            case ParallelFor(var, stop):
                return f"for {self.name(var)} in prange({text(stop)}):"
            case While():
                return "while True:"
            case Jump(out):
                return "break" if out else "continue"
            case Allocate(buffer, storage):
                zeroed = ", zeroed=True" * statement.zeroed
                call = f"{storage.value}([{self.listed(buffer.shape)}], {buffer.type}{zeroed})"
                return f"{self.array(buffer)} = {call}"
            case Release(buffer):
                return f"del {self.array(buffer)}"
            case Gemm((a, b, c), _, sizes):
                return f"gemm({text(c)}, {text(a)}, {text(b)}, sizes=({self.listed(sizes)}))"
            case Syrk((a, c), _, sizes):
                return f"syrk({text(c)}, {text(a)}, sizes=({self.listed(sizes)}))"
            case Invoke(var, symbol, args):
                return f"{self.name(var)} = {symbol.removeprefix('routine.')}({self.listed(args)})"
            case Callout(var, name, _, args):
                return f"{self.name(var)} = in_python({name}, {self.listed(args)})"
            case Access(results, name, args):
                targets = ", ".join(map(self.name, results))
                return f"{targets}{' = ' * bool(results)}{_ACCESSES[name].format(*map(text, args))}"
            case Safepoint(_, exit):
                return "poll_signals()" if exit else ""
        raise AssertionError(statement)

    def nest(self, nest: Map) -> str:
        parts = [f"{self.listed(nest.targets)} = {self.listed(nest.values)}"] * bool(nest.targets)
        if isinstance(nest, RowReduction):
            item = f"{self.text(nest.item)} {self.over([nest.lane], [nest.lane.extent])}"
            parts.insert(0, f"{nest.reduction}_into({self.array(nest.partial.detail)}, ({item}))")
        way = "ordered" if nest.ordered else "parallel" if nest.parallel else "each"
        loop = self.over(nest.variables, [var.extent for var in nest.variables], way)
        return f"{loop}: " * bool(nest.variables) + "; ".join(parts)

    def over(self, variables: Sequence[Var], extents: Sequence[Expr], way: str = "each") -> str:
        return f"for {self.listed(variables)} in {way}({self.listed(extents)})"

    def leave(self, exit: Exit) -> str:
        if exit.kind is ExitKind.RETURN and exit.deopt:
            return f"return {', '.join(map(repr, exit.deopt.outputs))}".rstrip()
        return f"{'leave' if exit.kind is ExitKind.EXIT else 'hand_back'}({_number(exit)})"

    def listed(self, items: Sequence[Expr]) -> str:
        return ", ".join(map(self.text, items))

    def text(self, expr: Expr, binding: int = NOT) -> str:
        if name := self._shared.get(expr):
            return self.name(name)
        text, own = self.expression(expr)
        if expr in self._shared:
            name = self._shared[expr] = Var("e")
            return f"({self.name(name)} := {text})"
        return text if own >= binding else f"({text})"

    def expression(self, expr: Expr) -> Expression:
        args = expr.args
        if isinstance(expr, Var):
            return self.name(expr), ATOM
        if expr.kind is Kind.CONST:
            return str(expr.detail), syntax.POWER
        if expr.kind is Kind.SUM:
            return self.polynomial(expr), SUM
        if expr.kind is Kind.PRODUCT:
            return " * ".join(self.text(arg, PRODUCT + 1) for arg in args), PRODUCT
        if expr.kind is Kind.READ:
            return f"{self.array(expr.detail)}[{self.listed(args) or '()'}]", ATOM
        if expr.kind is Kind.FOLD:
            reduction, variables = expr.detail
            return f"{reduction}({self.text(args[0])} {self.over(variables, args[1:])})", ATOM
        name, form = self.operator(expr)
        if form and len(args) == 2:
            symbol, binding = form
            left = self.text(args[0], binding + (binding in (NOT, COMPARE, syntax.POWER)))
            return f"{left} {symbol} {self.text(args[1], binding + 1)}", binding
        return f"{name}({self.listed(args)})", ATOM

    @staticmethod
    def operator(expr: Expr) -> tuple[str, tuple[str, int] | None]:
        if expr.kind is Kind.PRIMITIVE:
            return expr.detail, _INFIX.get(expr.detail)
        if expr.kind is Kind.FIELD:
            return expr.detail[0], None
        if expr.kind is Kind.FAILS:
            return "fails", None
        attrs = dict(expr.detail.attrs)
        written = attrs.get("operator") or attrs.get("function")
        form = syntax.BINARY.get(id(written)) or syntax.AUGMENTED.get(id(written))
        if function := attrs.get("ufunc") or written:
            return function.__name__, form or _INFIX.get(function.__name__)
        return "where" if len(expr.args) == 3 else str(expr.type), None

    def polynomial(self, expr: Expr) -> str:
        constant, coefficients = expr.detail
        parts = [
            (factor, f"{abs(factor)} * " * (abs(factor) != 1) + self.text(term, PRODUCT + 1))
            for term, factor in zip(expr.args, coefficients, strict=True)
        ]
        parts += [(constant, str(abs(constant)))] * (constant != 0)
        parts.sort(key=lambda part: part[0] < 0)
        text = "".join(f" {'-' if factor < 0 else '+'} {part}" for factor, part in parts)
        return text[3:] if text[1] == "+" else f"-{text[3:]}"
