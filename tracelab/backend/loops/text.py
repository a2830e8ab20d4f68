"""A kernel as Python-like text, for people to read. Nothing runs it."""

from __future__ import annotations

from collections import Counter

from tracelab.backend.loops.expr import Buffer, Expr, Kind, Var
from tracelab.backend.loops.statements import (
    Access,
    Allocate,
    Body,
    Callout,
    For,
    Gemm,
    Guard,
    If,
    Invoke,
    Jump,
    Leave,
    Let,
    Line,
    Poll,
    Program,
    Release,
    Spread,
    Statement,
    Syrk,
    While,
    Write,
)
from tracelab.backend.recipe import Exit, Way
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


def text_of(program: Program, header: str) -> str:
    printer = _Printer()
    printer.block(program.body, 1)
    return "\n".join([header, *printer.lines])


class _Printer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[Var, str] = {}
        self._taken: Counter[str] = Counter()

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
        sources: dict[int, None] = {}  # The user's lines that the next statement comes from.
        for statement in body:
            if isinstance(statement, Line):
                sources[statement.number] = None
            elif text := self.statement(statement):
                if numbers := ", ".join(map(str, filter(None, sources))):
                    self.lines.append("    " * depth + f"# line {numbers}")
                sources.clear()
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
        match statement:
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
            case Spread(var, stop):
                return f"for {self.name(var)} in prange({text(stop)}):"
            case While():
                return "while True:"
            case Jump(out):
                return "break" if out else "continue"
            case Allocate(buffer, storage):
                call = f"{storage.value}([{self.listed(buffer.shape)}], {buffer.type})"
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
            case Poll(_, exit):
                return "poll_signals()" if exit else ""
        raise AssertionError(statement)

    def leave(self, exit: Exit) -> str:
        if exit.way is Way.RETURN and exit.recipe:
            return f"return {', '.join(map(repr, exit.recipe.outputs))}".rstrip()
        number = "" if exit.number is None else exit.number
        return f"{'leave' if exit.way is Way.EXIT else 'hand_back'}({number})"

    def listed(self, items: tuple[Expr, ...]) -> str:
        return ", ".join(map(self.text, items))

    def text(self, expr: Expr, binding: int = NOT) -> str:
        text, own = self.expression(expr)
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
