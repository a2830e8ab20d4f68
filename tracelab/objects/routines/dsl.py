"""Translates routines into LLVM IR.

A routine is a function of ints (64 bits, wrapping) and floats, with assignments, `if` and `while`.
Whatever names no local is evaluated while translating, so a test of a layout costs nothing.
numba has no raw pointers, and would take seconds to compile these.
"""

from __future__ import annotations

import ast
import functools
import inspect
import itertools
import struct
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

from tracelab.objects.routines.primitives import TEMPLATES, Address, Library

F = TypeVar("F", bound=Callable[..., Any])
Typed = tuple[str, str]  # An LLVM type and an operand.

# The compiler process gives modules that begin so a shorter pipeline, or none.
HEADING, QUICK_HEADING = "; object code", "; quick object code"
ROUTINES: dict[str, Routine] = {}
INTRINSICS = (
    "declare i1 @llvm.expect.i1(i1, i1)",
    "declare double @llvm.fma.f64(double, double, double)",
    "declare double @llvm.sqrt.f64(double)",
    "declare void @llvm.prefetch.p0(ptr, i32, i32, i32)",
    "declare i64 @llvm.ctlz.i64(i64, i1)",
    "declare {i64, i1} @llvm.smul.with.overflow.i64(i64, i64)",
)
_TYPES = {"int": "i64", "float": "double", "bool": "i1", "None": "void"}
_ARITHMETIC = {
    ast.Add: ("add", "fadd"),
    ast.Sub: ("sub", "fsub"),
    ast.Mult: ("mul", "fmul"),
    ast.Div: ("", "fdiv"),
    ast.BitAnd: ("and", ""),
    ast.BitOr: ("or", ""),
    ast.BitXor: ("xor", ""),
    ast.LShift: ("shl", ""),
    ast.RShift: ("ashr", ""),
}
_COMPARISONS = {
    ast.Eq: ("eq", "oeq"),
    ast.NotEq: ("ne", "une"),
    ast.Lt: ("slt", "olt"),
    ast.LtE: ("sle", "ole"),
    ast.Gt: ("sgt", "ogt"),
    ast.GtE: ("sge", "oge"),
}


def float_text(number: float) -> str:
    return "0x" + struct.pack(">d", number).hex()


def address_text(name: str) -> str:
    return f"ptrtoint (ptr @{name} to i64)"


class Routine:
    """An inline one is copied into each module that uses it. The others share one module."""

    def __init__(self, function: Callable[..., Any], is_inline: bool) -> None:
        self.function, self.is_inline = function, is_inline
        self.name = f"object_routine.{function.__name__}"
        *self.parameters, self.result = [_TYPES[t] for t in function.__annotations__.values()]
        if ROUTINES.setdefault(function.__name__, self) is not self:
            raise ValueError(f"the routine {function.__name__} is declared twice")

    @functools.cached_property
    def translation(self) -> _Translator:
        return _Translator(
            self, _definitions(inspect.getmodule(self.function))[self.function.__name__]
        )

    @property
    def declaration(self) -> str:
        return f"declare {self.result} @{self.name}({', '.join(self.parameters)}) nounwind"


def routine(function: F) -> F:
    Routine(function, is_inline=False)
    return function


def inline(function: F) -> F:
    Routine(function, is_inline=True)
    return function


@functools.cache
def _definitions(module: Any) -> dict[str, ast.FunctionDef]:
    tree = ast.parse(inspect.getsource(module))
    return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}


def linked_text(
    used: Iterable[Routine],
    declarations: Iterable[str],
    *,
    inlines: bool = True,
    exported: Collection[Routine] = (),
) -> list[str]:
    """The definitions and declarations that a module with these calls needs."""
    pending, texts, declared = list(used), {}, {*INTRINSICS, *declarations}
    while pending:
        each = pending.pop()
        if each.name in texts:
            continue
        if each in exported or (each.is_inline and inlines):
            linkage = "" if each in exported else "internal "
            texts[each.name] = f"define {linkage}{each.translation.text}"
            pending += each.translation.calls
            declared |= each.translation.declarations
        else:
            texts[each.name] = each.declaration
    return [*sorted(declared), *[texts[name] for name in sorted(texts)]]


class _Translator:
    def __init__(self, routine: Routine, node: ast.FunctionDef) -> None:
        self.calls: list[Routine] = []
        self.declarations: set[str] = set()
        self._routine, self._globals = routine, routine.function.__globals__
        self._locals = set(routine.function.__code__.co_varnames)
        self._numbers = itertools.count()
        self._variables: dict[str, str] = {}
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._loops: list[tuple[str, str]] = []
        pairs = list(zip(routine.parameters, node.args.args, strict=True))
        for kind, parameter in pairs:
            self._assign(parameter.arg, (kind, f"%{parameter.arg}"))
        self._block(node.body)
        self._lines.append("ret void" if routine.result == "void" else "unreachable")
        parameters = ", ".join(f"{kind} %{parameter.arg}" for kind, parameter in pairs)
        hint = " alwaysinline" * routine.is_inline
        head = f"{routine.result} @{routine.name}({parameters}) nounwind{hint} {{"
        self.text = "\n".join([head, *self._entry, *self._lines, "}"])

    def _emit(self, text: str) -> str:
        name = f"%t.{next(self._numbers)}"
        self._lines.append(f"{name} = {text}")
        return name

    def _labels(self, count: int) -> list[str]:
        return [f"b.{next(self._numbers)}" for _ in range(count)]

    def _end(self, terminator: str, following: str | None = None) -> None:
        self._lines += [terminator, f"{following or self._labels(1)[0]}:"]

    def _assign(self, name: str, value: Typed) -> None:
        if name not in self._variables:
            self._variables[name] = value[0]
            self._entry.append(f"%{name}.slot = alloca {value[0]}")
        kind = self._variables[name]
        self._lines.append(f"store {kind} {self._convert(value, kind)}, ptr %{name}.slot")

    def _convert(self, value: Typed, kind: str) -> str:
        if value[0] == kind:
            return value[1]
        change = {("i1", "i64"): "zext i1 {} to i64", ("i64", "i1"): "icmp ne i64 {}, 0"}
        return self._emit(change[value[0], kind].format(value[1]))

    def _block(self, statements: list[ast.stmt]) -> None:
        for node in statements:
            self._statement(node)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(value=ast.Constant()):
                pass
            case ast.Expr(value=value):
                self._value(value)
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                self._assign(name, self._value(value))
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                self._assign(name, self._value(value))
            case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values)):
                for target, typed in zip(names, [*map(self._value, values)], strict=True):
                    self._assign(ast.unparse(target), typed)
            case ast.AugAssign(target=ast.Name(id=name) as target, op=op, value=value):
                self._assign(name, self._value(ast.BinOp(target, op, value)))
            case ast.Return(value=None):
                self._end("ret void")
            case ast.Return(value=ast.expr() as value):
                kind = self._routine.result
                self._end(f"ret {kind} {self._convert(self._value(value), kind)}")
            case ast.If(test=test) if self._is_static(test):
                self._block(node.body if self._evaluate(test) else node.orelse)
            case ast.If(test=test):
                yes, no, done = self._labels(3)
                self._end(f"br i1 {self._test(test)}, label %{yes}, label %{no}", yes)
                self._block(node.body)
                self._end(f"br label %{done}", no)
                self._block(node.orelse)
                self._end(f"br label %{done}", done)
            case ast.While(test=test):
                head, body, done = self._labels(3)
                self._end(f"br label %{head}", head)
                self._end(f"br i1 {self._test(test)}, label %{body}, label %{done}", body)
                self._loops.append((head, done))
                self._block(node.body)
                self._end(f"br label %{self._loops.pop()[0]}", done)
            case ast.Continue() | ast.Break():
                self._end(f"br label %{self._loops[-1][isinstance(node, ast.Break)]}")
            case _:
                raise SyntaxError(f"a routine cannot have `{ast.unparse(node)}`")

    def _is_static(self, node: ast.expr) -> bool:
        for each in ast.walk(node):
            name = each.id if isinstance(each, ast.Name) else ""
            if name in self._locals or name in TEMPLATES or name in ROUTINES:
                return False
            if isinstance(self._globals.get(name), Address | Library):
                return False
        return True

    def _evaluate(self, node: ast.expr) -> Any:
        return eval(compile(ast.Expression(node), "<routine>", "eval"), self._globals)

    def _test(self, node: ast.expr) -> str:
        return self._convert(self._value(node), "i1")

    def _number(self, node: ast.expr) -> Typed:
        kind, operand = self._value(node)
        return ("i64", self._convert((kind, operand), "i64")) if kind == "i1" else (kind, operand)

    def _value(self, node: ast.expr) -> Typed:
        if self._is_static(node):
            known = self._evaluate(node)
            if isinstance(known, float):
                return "double", float_text(known)
            return "i64", str((known + 2**63) % 2**64 - 2**63)
        match node:
            case ast.Name(id=name) if name in self._locals:
                kind = self._variables[name]
                return kind, self._emit(f"load {kind}, ptr %{name}.slot")
            case ast.Name(id=name):
                symbol = f"address.{self._globals[name].name}"
                self.declarations.add(f"@{symbol} = external global i8")
                return "i64", address_text(symbol)
            case ast.BinOp(left=left, op=op, right=right):
                (kind, a), (_, b) = self._number(left), self._number(right)
                return kind, self._emit(f"{_ARITHMETIC[type(op)][kind != 'i64']} {kind} {a}, {b}")
            case ast.Compare(left=left, ops=[ast.In()], comparators=[ast.Tuple(elts=options)]):
                tests: list[ast.expr] = [ast.Compare(left, [ast.Eq()], [each]) for each in options]
                return self._value(ast.BoolOp(ast.Or(), tests))
            case ast.Compare(left=left, ops=[comparison], comparators=[right]):
                (kind, a), (_, b) = self._number(left), self._number(right)
                how = _COMPARISONS[type(comparison)][kind != "i64"]
                return "i1", self._emit(f"{'if'[kind != 'i64']}cmp {how} {kind} {a}, {b}")
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return "i1", self._emit(f"xor i1 {self._test(operand)}, true")
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return "i64", self._emit(f"sub i64 0, {self._number(operand)[1]}")
            case ast.BoolOp(op=op, values=values):
                name, (done,) = f"test.{next(self._numbers)}", self._labels(1)
                for each in values:
                    test, (more,) = self._test(each), self._labels(1)
                    self._assign(name, ("i1", test))
                    yes, no = (more, done) if isinstance(op, ast.And) else (done, more)
                    self._end(f"br i1 {test}, label %{yes}, label %{no}", more)
                self._end(f"br label %{done}", done)
                return "i1", self._emit(f"load i1, ptr %{name}.slot")
            case ast.IfExp(test=test, body=body, orelse=orelse):
                name = f"choice.{next(self._numbers)}"
                arms = [ast.Assign([ast.Name(name)], arm) for arm in (body, orelse)]
                self._statement(ast.If(test, [arms[0]], [arms[1]]))
                kind = self._variables[name]
                return kind, self._emit(f"load {kind}, ptr %{name}.slot")
            case ast.Call(func=function, args=arguments):
                return self._call(function, arguments)
        raise SyntaxError(f"a routine cannot have `{ast.unparse(node)}`")

    def _call(self, function: ast.expr, arguments: list[ast.expr]) -> Typed:
        name = ast.unparse(function)
        if name == "scratch":
            slot = f"%scratch.{next(self._numbers)}"
            self._entry.append(f"{slot} = alloca [{self._evaluate(arguments[0])} x i64], align 16")
            return "i64", self._emit(f"ptrtoint ptr {slot} to i64")
        if name in ROUTINES:
            callee = ROUTINES[name]
            self.calls.append(callee)
            pairs = zip(arguments, callee.parameters, strict=True)
            given = [(kind, self._convert(self._value(each), kind)) for each, kind in pairs]
            return self._invoke(callee.result, f"@{callee.name}", given)
        if name in ("likely", "unlikely"):
            return self._expand(name, [self._test(arguments[0])])
        given = [self._number(each) for each in arguments]
        if name == "indirect":
            return self._invoke("i64", self._emit(f"inttoptr i64 {given[0][1]} to ptr"), given[1:])
        if name in TEMPLATES:
            return self._expand(name, [operand for _, operand in given])
        library, _, name = name.partition(".")
        result = self._globals[library].result
        self.declarations.add(c_declaration(result, name, [kind for kind, _ in given]))
        kind, operand = self._invoke(result, f"@{name}", given)
        return (
            ("i64", self._emit(f"sext i32 {operand} to i64")) if kind == "i32" else (kind, operand)
        )

    def _invoke(self, result: str, callee: str, given: list[Typed]) -> Typed:
        text = f"call {result} {callee}({', '.join(map(' '.join, given))})"
        if result == "void":
            self._lines.append(text)
            return result, ""
        return result, self._emit(text)

    def _expand(self, name: str, operands: list[str]) -> Typed:
        result, templates = TEMPLATES[name]
        earlier = last = ""
        for template in templates:
            text = template.format(*operands, p=last, q=earlier)
            if text.startswith(("store", "call void")):
                self._lines.append(text)
            else:
                earlier, last = last, self._emit(text)
        return result, last


def c_declaration(result: str, name: str, parameters: Iterable[str]) -> str:
    # LLVM must not swap a function of the C library for another, whose last digit may differ.
    return f"declare {result} @{name}({', '.join(parameters)}) nounwind nobuiltin"
