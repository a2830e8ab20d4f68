"""Turns top-level statements into a function that does the same."""

from __future__ import annotations

import ast
import copy
from collections.abc import Mapping, Sequence
from types import CellType, CodeType, FunctionType
from typing import Any

MODULE = "<module>"
_OUTER, _INNER, _SHOWN = "tracelab_scope", "tracelab_statements", "_shown_value"

# These are illegal in a function, or only legal there, or mean something else.
_MODULE_ONLY: dict[type, str] = {
    **dict.fromkeys((ast.Await, ast.AsyncFor, ast.AsyncWith), "`await`"),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), "`yield`"),
    **dict.fromkeys((ast.Global, ast.Nonlocal), "`global`"),
    ast.AnnAssign: "an annotation",
    ast.ClassDef: "`class`",
}
_READS_ITS_FRAME = frozenset({"locals", "vars", "dir", "eval", "exec", "breakpoint"})
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)


def obstacle_in(code: ast.AST) -> str:
    """What in it cannot move into a function, if anything."""
    for node in ast.walk(code):
        match node:
            case ast.Call(func=ast.Name(id="get_ipython")):
                return "a magic"
            case ast.Call(func=ast.Name(id=name)) if name in _READS_ITS_FRAME:
                return f"`{name}`"
            case ast.alias(name="*"):
                return "`import *`"
            case ast.comprehension(is_async=1):
                return "`await`"
            # How annotations are compiled depends on `from __future__` lines of earlier cells.
            case ast.arg(annotation=ast.expr()) | ast.FunctionDef(returns=ast.expr()):
                return "an annotation"
            case _ if type(node) in _MODULE_ONLY:
                return _MODULE_ONLY[type(node)]
    return ""


def names_in(statements: Sequence[ast.AST]) -> list[str]:
    """Every name that they use or bind, in any scope."""
    names: set[object] = set()
    for node in (inner for statement in statements for inner in ast.walk(statement)):
        if isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        else:
            names.update(getattr(node, field, None) for field in ("id", "name", "rest"))
    return sorted(name for name in names if isinstance(name, str))


def has_inner_scope(statement: ast.stmt) -> bool:
    return any(isinstance(node, (*_SCOPES, *_COMPREHENSIONS)) for node in ast.walk(statement))


class _Echo(ast.NodeTransformer):
    """Displays expression statements, as code that is compiled in the mode "single" does."""

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, _SCOPES):
            return node
        if not isinstance(node, ast.Expr):
            return self.generic_visit(node)
        # Most are calls that give None, which must not cost a break.
        source = f"if ({_SHOWN} := 0) is not None: __import__('sys').displayhook({_SHOWN})"
        shown: Any = ast.parse(source).body[0]
        for part in ast.walk(shown):
            ast.copy_location(part, node)
        shown.test.left.value = node.value
        return shown


def echoing(statement: ast.stmt) -> ast.stmt:
    echoed: ast.stmt = _Echo().visit(copy.deepcopy(statement))
    return echoed


def _as_top_level(code: CodeType) -> CodeType:
    constants = tuple(_as_top_level(c) if type(c) is CodeType else c for c in code.co_consts)
    qualname = code.co_qualname.removeprefix(f"{_OUTER}.<locals>.{_INNER}.<locals>.")
    return code.replace(co_consts=constants, co_qualname=qualname)


def as_code(
    statements: Sequence[ast.stmt], file: str, variables: Sequence[str], *, has_value: bool
) -> CodeType:
    """Their names are globals, but for `variables`, which are free. May raise SyntaxError.

    With `has_value` it returns the value of the last, which is an expression.
    """
    body = list(statements)
    if has_value and isinstance(last := body[-1], ast.Expr):
        body[-1] = ast.copy_location(ast.Return(last.value), last)
    names = [name for name in names_in(statements) if name != _SHOWN]
    if free := [name for name in names if name in variables]:
        body.insert(0, ast.copy_location(ast.Nonlocal(free), body[0]))
    if others := [name for name in names if name not in variables]:
        body.insert(0, ast.copy_location(ast.Global(others), body[0]))
    module: Any = ast.parse(f"def {_OUTER}({', '.join(free)}):\n def {_INNER}(): pass")
    ast.copy_location(module.body[0].body[0], body[0]).body = body
    code = compile(module, file, "exec", dont_inherit=True)
    for _ in (_OUTER, _INNER):
        code = next(each for each in code.co_consts if type(each) is CodeType)
    return _as_top_level(code).replace(co_name=MODULE, co_qualname=MODULE)


def as_function(
    code: CodeType, namespace: dict[str, Any], cells: Mapping[str, CellType]
) -> FunctionType:
    return FunctionType(code, namespace, closure=tuple(cells[name] for name in code.co_freevars))
