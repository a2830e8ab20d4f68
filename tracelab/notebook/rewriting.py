"""Rewrites top-level code so that it asks its `Cell`, as it runs, what to compile.

Whoever would have run the code still does. So a cell stays a cell, with its history, `await`,
magics, scopes and tracebacks. With `CELL` standing for the `Cell` object:

    def f(x): ...            @CELL.compile
                             def f(x): ...
    print(model.run(n))      with CELL: CELL.callee(print)(CELL.callee(model.run)(n))
    for i in range(n): ...   with CELL:
                                 if not CELL.run(0, lambda: (i, n, range)):
                                     for i in range(n): ...

The lambda is never called. Where another magic puts the code into a function, its closure has
that function's variables.
"""

from __future__ import annotations

import ast
import copy
from dataclasses import dataclass
from typing import Any

from tracelab.notebook import statements

_UNTOUCHED = (ast.Import, ast.ImportFrom, ast.Global, ast.Pass)
_SIMPLE = (ast.Assign, ast.AugAssign, ast.Expr, ast.Assert)
_LOOPS = (ast.For, ast.While)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp)
_MAY_WORK = (ast.Call, ast.BinOp, ast.AugAssign, ast.Compare, ast.Subscript, ast.comprehension)
_BLOCKS = ("body", "orelse", "finalbody")


@dataclass
class Piece:
    """A statement or an expression that can be compiled, if that proves worth it."""

    statement: ast.stmt
    echoes: bool = False  # The shell displays each expression statement in it.
    has_value: bool = False  # The code takes the value of its expression afterwards.
    is_part: bool = False  # Of a statement that runs plainly.
    next: int | None = None  # The piece that runs directly after it.


def _at(node: ast.AST, line: int) -> Any:
    for part in ast.walk(node):
        if hasattr(part, "lineno"):
            vars(part).update(lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)
    return node


def _assigned_name(statement: ast.stmt) -> str | None:
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)]):
            return name
        case ast.AugAssign(target=ast.Name(id=name)) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return None


class Rewriter(ast.NodeTransformer):
    """`cell` is the source of an expression that gives the `Cell`."""

    def __init__(self, cell: str) -> None:
        self.pieces: list[Piece] = []
        self.obstacles: list[str] = []  # Why loops cannot be compiled.
        self._cell = cell
        self._echoes = False
        self._in_loop = False
        self._in_comprehension = False
        self._whole: ast.expr | None = None  # The statement around it is a piece already.

    def rewrite(self, body: list[ast.stmt], interactivity: str) -> list[ast.stmt]:
        """`interactivity` is IPython's `ast_node_interactivity`."""
        name = _assigned_name(body[-1]) if body else None
        if name and interactivity == "last_expr_or_assign":
            body = [*body, _at(ast.parse(name).body[0], body[-1].lineno)]
        rewritten: list[ast.stmt] = []
        previous: Piece | None = None
        for statement in body:
            is_last = statement is body[-1]
            self._echoes = interactivity == "all" or (interactivity == "last" and is_last)
            is_taken = is_last and interactivity.startswith("last_expr")
            match statement:
                case ast.Expr(value=ast.Constant()):  # It may be a docstring.
                    rewritten.append(statement)
                    previous = None
                    continue
                case ast.Expr():
                    pass
                case _:
                    is_taken = False
            new, previous = self._statement(statement, previous, has_value=is_taken)
            if not isinstance(new, (*_UNTOUCHED, ast.FunctionDef)):
                cell = ast.withitem(self._expression("", statement.lineno))
                new = ast.copy_location(ast.With([cell], [new]), statement)
            rewritten.append(new)
            if is_taken:
                take = self._expression(".take()", statement.lineno)
                rewritten.append(ast.copy_location(ast.Expr(take), take))
        return rewritten

    def _expression(self, source: str, line: int) -> ast.expr:
        node: ast.expr = _at(ast.parse(self._cell + source, mode="eval").body, line)
        return node

    def _through(self, method: str, argument: ast.expr) -> ast.expr:
        function = self._expression(f".{method}", argument.lineno)
        return ast.copy_location(ast.Call(function, [argument], []), argument)

    def _add(self, piece: Piece) -> ast.expr:
        """The call that runs it compiled, and says whether it did."""
        self.pieces.append(piece)
        names = "".join(f"{name}, " for name in statements.names_in([piece.statement]))
        source = f".run({len(self.pieces) - 1}, lambda: ({names}))"
        return self._expression(source, piece.statement.lineno)

    # Statements.

    def _statement(
        self, node: ast.stmt, previous: Piece | None, *, has_value: bool = False
    ) -> tuple[ast.stmt, Piece | None]:
        piece = test = None
        if self._is_piece(node):
            piece = Piece(copy.deepcopy(node), self._echoes, has_value)
            if previous is not None:
                previous.next = len(self.pieces)
            test = self._add(piece)
        self._whole = getattr(node, "value", None) if piece else None
        self._descend(node)
        if has_value:
            assert isinstance(node, ast.Expr)
            node.value = self._through("keep", node.value)
        if test is not None:
            negated = ast.copy_location(ast.UnaryOp(ast.Not(), test), test)
            node = ast.copy_location(ast.If(negated, [node], []), node)
        return node, piece

    def _is_piece(self, node: ast.stmt) -> bool:
        if isinstance(node, _LOOPS):
            if obstacle := statements.obstacle_in(node):
                self.obstacles.append(
                    f"The loop at line {node.lineno} is plain Python, but for the functions that"
                    f" it calls: {obstacle} needs the top level."
                )
            return not obstacle
        may_work = any(isinstance(each, _MAY_WORK) for each in ast.walk(node))
        is_candidate = isinstance(node, _SIMPLE) and may_work and not self._in_loop
        return is_candidate and not statements.obstacle_in(node)

    def _descend(self, node: Any) -> None:
        if isinstance(node, ast.FunctionDef) and not self._in_loop:
            line = (node.decorator_list[0] if node.decorator_list else node).lineno
            node.decorator_list.insert(0, self._expression(".compile", line))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return
        was_in_loop = self._in_loop
        for field, value in ast.iter_fields(node):
            is_repeated = isinstance(node, (*_LOOPS, ast.AsyncFor)) and field in ("test", "body")
            self._in_loop = was_in_loop or is_repeated
            if field in _BLOCKS:
                previous = None
                for index, statement in enumerate(value):
                    value[index], previous = self._statement(statement, previous)
            elif field in ("handlers", "cases"):
                for clause in value:
                    self._descend(clause)
            elif isinstance(value, ast.expr) and field != "annotation":
                setattr(node, field, self.visit(value))
            elif field in ("items", "targets"):
                value[:] = map(self.visit, value)
        self._in_loop = was_in_loop

    # Expressions.

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Lambda | ast.GeneratorExp):
            return node  # It may outlive the cell.
        test = None
        if isinstance(node, ast.expr) and self._is_expression_piece(node):
            statement = ast.copy_location(ast.Expr(copy.deepcopy(node)), node)
            test = self._add(Piece(statement, has_value=True, is_part=True))
        was_inside = self._in_comprehension
        self._in_comprehension |= isinstance(node, _COMPREHENSIONS)
        self.generic_visit(node)
        self._in_comprehension = was_inside
        if isinstance(node, ast.Call):
            self._hook(node)
        if test is None:
            return node
        assert isinstance(node, ast.expr)
        take = self._expression(".take()", node.lineno)
        return ast.copy_location(ast.IfExp(test, take, node), node)

    def _is_expression_piece(self, node: ast.expr) -> bool:
        """A comprehension, or a call that may be given a generator or a function."""
        if self._in_comprehension or node is self._whole:
            return False
        if isinstance(node, ast.Call):
            given: tuple[type, ...] = (ast.GeneratorExp, ast.Lambda)
            given += () if self._in_loop else (ast.Name, ast.Attribute, ast.Call)
            arguments = [*node.args, *[keyword.value for keyword in node.keywords]]
            loops = any(isinstance(each, given) for each in arguments)
        else:
            loops = isinstance(node, _COMPREHENSIONS)
        return loops and not statements.obstacle_in(node)

    def _hook(self, call: ast.Call) -> None:
        function = call.func
        if isinstance(function, ast.Attribute) and function.attr == "__wrapped__":
            return  # It asks for the plain function.
        if isinstance(function, ast.Attribute) and function.end_lineno != call.lineno:
            # CPython blames the line of a method's name, where a chain of calls spans several.
            call.lineno = function.end_lineno or call.lineno
            call.col_offset = max((function.end_col_offset or 0) - len(function.attr), 0)
        call.func = self._through("callee", function)
