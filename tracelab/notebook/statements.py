"""Which top-level statements are worth compiling, and how they become a function."""

from __future__ import annotations

import ast
from collections.abc import Collection, Mapping, Sequence
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from tracelab.runtime.dispatch.compiled import Compiled

MODULE = "<module>"
_TEMPLATE = "tracelab_statements"

# These are illegal in a function, or only legal there, or mean something else.
_MODULE_ONLY = (
    *(ast.Await, ast.AsyncFor, ast.AsyncWith, ast.Yield, ast.YieldFrom),
    *(ast.AnnAssign, ast.ClassDef, ast.Global, ast.Nonlocal),
)
_READS_ITS_FRAME = frozenset({"locals", "vars", "dir", "eval", "exec", "breakpoint", "get_ipython"})
_LOOPS = (ast.For, ast.While, ast.comprehension)
_SCOPES = (ast.Lambda, ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)
_ARITHMETIC = (ast.BinOp, ast.AugAssign, ast.Compare)
_NUMPY = frozenset({"np", "numpy"})
_OUTPUT = frozenset({"print", "display"})


def _needs_module(node: ast.AST) -> bool:
    match node:
        case ast.Name(id=name):
            return name in _READS_ITS_FRAME
        case ast.alias(name="*") | ast.comprehension(is_async=1):
            return True
        # How annotations are compiled depends on `from __future__` lines of earlier cells.
        case ast.arg(annotation=ast.expr()) | ast.FunctionDef(returns=ast.expr()):
            return True
    return isinstance(node, _MODULE_ONLY)


def _returns(node: ast.AST) -> bool:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return False
    return isinstance(node, ast.Return) or any(map(_returns, ast.iter_child_nodes(node)))


def _called_name(statement: ast.stmt) -> ast.Name | None:
    """`f`, if the statement is `f(...)` or assigns that."""
    if isinstance(statement, ast.Expr | ast.Assign | ast.AnnAssign):
        call = statement.value
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name):
            return call.func
    return None


def direct_calls(statement: ast.stmt, names: Collection[str]) -> list[ast.Call]:
    """The calls of these functions that a simple statement makes itself, and not later."""
    if not isinstance(statement, ast.Expr | ast.Assign | ast.AnnAssign | ast.Assert):
        return []
    nodes = list(ast.walk(statement))
    later = {inner for node in nodes if isinstance(node, _SCOPES) for inner in ast.walk(node)}
    return [
        node
        for node in nodes
        if isinstance(node, ast.Call) and node not in later
        if isinstance(node.func, ast.Name) and node.func.id in names
    ]


def _is_work(node: ast.AST, namespace: Mapping[str, Any], compiled: Collection[str]) -> bool:
    match node:
        case ast.Subscript(ctx=ast.Store()):
            return True
        case ast.Call(func=ast.Attribute(value=ast.Name(id=name)), args=args):
            # `np.zeros(3)` has nothing to work on.
            operands = [
                part for arg in args for part in ast.walk(arg) if isinstance(part, ast.Name)
            ]
            return (name in _NUMPY and bool(operands)) or type(namespace.get(name)) is np.ndarray
        case ast.Call(func=ast.Name(id=name)) if name not in compiled:
            function = namespace.get(name)
            function = function.__wrapped__ if isinstance(function, Compiled) else function
            return type(function) is FunctionType and function.__globals__ is namespace
    return isinstance(node, (*_LOOPS, *_ARITHMETIC))


def _is_command(statement: ast.stmt, namespace: Mapping[str, Any]) -> bool:
    """Whether it is like `plt.plot(x * 2)`: a call for its effect, on something not NumPy's."""
    match statement:
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name)))):
            return name not in _NUMPY and type(namespace.get(name)) is not np.ndarray
    return False


def gains(statement: ast.stmt, namespace: Mapping[str, Any], compiled: Collection[str]) -> bool:
    """Whether it loops, computes or calls a plain function of the user's, and can be moved.

    Loading data or drawing a plot would only fill the explorer with breaks. A lone call of a
    function in `compiled` is left alone too, so that the entry it makes serves later cells.
    """
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
        return False
    callee = _called_name(statement)
    if callee and (callee.id in compiled or callee.id in _OUTPUT):
        return False
    nodes = list(ast.walk(statement))
    if _is_command(statement, namespace) and not any(isinstance(n, _LOOPS) for n in nodes):
        return False
    if any(map(_needs_module, nodes)) or not any(_is_work(n, namespace, compiled) for n in nodes):
        return False
    return not _returns(statement)


def names_in(statements: Sequence[ast.stmt]) -> list[str]:
    """Every name that they use or bind, in any scope."""
    names: set[object] = set()
    for node in ast.walk(ast.Module(list(statements), [])):
        if isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        else:
            names.update(getattr(node, field, None) for field in ("id", "name", "rest"))
    return sorted(name for name in names if isinstance(name, str))


def _as_top_level(code: CodeType) -> CodeType:
    constants = tuple(_as_top_level(c) if type(c) is CodeType else c for c in code.co_consts)
    qualname = code.co_qualname.removeprefix(f"{_TEMPLATE}.<locals>.")
    return code.replace(co_consts=constants, co_qualname=qualname)


def as_function(
    statements: Sequence[ast.stmt],
    file: str,
    namespace: dict[str, Any],
    parameters: Sequence[str] | None = None,
) -> FunctionType:
    """A function that runs them in `namespace`, and returns the value of a last expression.

    With `parameters`, its variables are its own instead, and it leaves the namespace alone.
    """
    body = list(statements)
    if isinstance(last := body[-1], ast.Expr):
        body[-1] = ast.copy_location(ast.Return(last.value), last)
    if parameters is None and (names := names_in(statements)):
        body.insert(0, ast.copy_location(ast.Global(names), body[0]))
    module = ast.parse(f"def {_TEMPLATE}({', '.join(parameters or ())}): pass")
    definition = module.body[0]
    assert isinstance(definition, ast.FunctionDef)
    ast.copy_location(definition, body[0]).body = body
    constants = compile(module, file, "exec", dont_inherit=True).co_consts
    code = _as_top_level(next(each for each in constants if type(each) is CodeType))
    return FunctionType(code.replace(co_name=MODULE, co_qualname=MODULE), namespace)
