"""Top-level code under the compiler: a `%%jit` cell, or a script under `tracelab run`.

The code is rewritten, and whoever would have run it still does. So a cell stays a cell, with its
history, `await`, magics and tracebacks. With `CELL` standing for the `Cell` object:

    def f(x): ...            @CELL.compile
                             def f(x): ...
    for i in range(n): ...   with CELL: CELL.run(0)
    y = f(x)                 with CELL: y = f(x)
"""

from __future__ import annotations

import ast
import copy
import functools
import itertools
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from types import FunctionType, ModuleType, TracebackType
from typing import Any, TypeGuard

import tracelab
from tracelab.notebook import statements
from tracelab.runtime.dispatch.compiled import Compiled, unit_of
from tracelab.runtime.support.postmortem import record_failure
from tracelab.timeline import Session

# Rewritten code finds its cell here, which keeps the user's namespace free of our names.
RUNNING: dict[int, Cell] = {}
_numbers = itertools.count()
_PACKAGE = os.path.dirname(tracelab.__file__) + os.sep
_DECLARATIONS = (ast.Import, ast.ImportFrom, ast.Global, ast.Pass)


def is_compiled(function: object) -> TypeGuard[Compiled]:
    return issubclass(type(function), Compiled)


def _without_our_frames(traceback: TracebackType | None) -> TracebackType | None:
    """Drop the generated call and what it called, if the user's own frames follow."""
    entry = traceback and traceback.tb_next
    through_run = bool(entry and entry.tb_frame.f_code is Cell.run.__code__)
    while entry and entry.tb_frame.f_code.co_filename.startswith(_PACKAGE):
        entry = entry.tb_next
    return entry if through_run and entry else traceback


def _at(node: ast.AST, line: int) -> Any:
    for part in ast.walk(node):
        if hasattr(part, "lineno"):
            vars(part).update(lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)
    return node


class Cell:
    def __init__(
        self,
        name: str,
        namespace: dict[str, Any],
        options: Mapping[str, Any],
        *,
        bench: bool = False,
    ) -> None:
        self.session = Session(name)
        self.reports: list[Any] = []
        self.untimed: list[str] = []
        self._namespace = namespace
        self._options = options
        self._bench = bench
        self._runs: list[list[ast.stmt]] = []
        self._value: object = None
        self._recording = ExitStack()
        self._number = next(_numbers)
        RUNNING[self._number] = self

    def close(self) -> None:
        RUNNING.pop(self._number, None)

    def conclude(self, error: BaseException | None) -> None:
        """Only what escaped the whole counts as its failure, whatever its calls raised."""
        if error is None or isinstance(error, SystemExit):
            self.session.clear_failure()
        else:
            record_failure([self.session], error)

    # Rewriting.

    def rewrite(self, body: list[ast.stmt], *, show_all: bool = False) -> list[ast.stmt]:
        """`show_all` is for a shell that displays every expression, not only the last."""
        compiled = {each.name for each in body if isinstance(each, ast.FunctionDef)}
        is_watched = bool(self._options.get("watch"))
        for name in sorted(set(statements.names_in(body)) - compiled):
            # To be watched, a function that was compiled without `watch` has to be inlined.
            function = self._namespace.get(name)
            if is_compiled(function) and unit_of(function).options.watch >= is_watched:
                compiled.add(name)
                # It may have been compiled by an earlier cell, and this one would show nothing.
                self.compile(function)
        rewritten: list[ast.stmt] = []
        run: list[ast.stmt] = []
        for statement in body:
            shown = isinstance(statement, ast.Expr) and (show_all or statement is body[-1])
            if gains := statements.gains(statement, self._namespace, compiled):
                run.append(statement)
            if run and (shown or not gains or statement is body[-1]):
                rewritten += self._compiled(run, shown and gains)
                run = []
            if not gains:
                rewritten += self._plain(statement, shown, compiled)
        return rewritten

    def _expression(self, source: str, line: int) -> ast.expr:
        cell = f"__import__('sys').modules[{__name__!r}].RUNNING[{self._number}]"
        node: ast.expr = _at(ast.parse(cell + source, mode="eval").body, line)
        return node

    def _statement(self, source: str, line: int) -> ast.stmt:
        node = self._expression(source, line)
        return ast.copy_location(ast.Expr(node), node)

    def _recorded(self, statement: ast.stmt) -> ast.stmt:
        cell = self._expression("", statement.lineno)
        return ast.copy_location(ast.With([ast.withitem(cell)], [statement]), statement)

    def _through(self, method: str, argument: ast.expr) -> ast.expr:
        function = self._expression(f".{method}", argument.lineno)
        return ast.copy_location(ast.Call(function, [argument], []), argument)

    def _compiled(self, run: list[ast.stmt], shown: bool) -> Iterator[ast.stmt]:
        self._runs.append(run)
        if self._bench:
            yield self._statement(f".time({len(self._runs) - 1})", run[0].lineno)
        yield self._recorded(self._statement(f".run({len(self._runs) - 1})", run[0].lineno))
        if shown:
            yield self._statement(".take()", run[-1].lineno)

    def _plain(self, statement: ast.stmt, shown: bool, compiled: set[str]) -> Iterator[ast.stmt]:
        for call in statements.direct_calls(statement, compiled) if self._bench else ():
            timed = ast.Call(self._through("timed", call.func), call.args, call.keywords)
            call.func, call.args, call.keywords = ast.copy_location(timed, call), [], []
        match statement:
            case ast.FunctionDef(decorator_list=decorators):
                line = (decorators[0] if decorators else statement).lineno
                decorators.insert(0, self._expression(".compile", line))
                yield statement
            case ast.Expr(value=ast.Constant()):  # It may be a docstring.
                yield statement
            case ast.Expr(value=value) if shown:
                statement.value = self._through("keep", value)
                yield self._recorded(statement)
                yield self._statement(".take()", statement.lineno)
            case _:
                yield (
                    statement if isinstance(statement, _DECLARATIONS) else self._recorded(statement)
                )

    # What the rewritten code calls.

    def __enter__(self) -> None:
        recorded = self._recording.enter_context(tracelab.record())
        self.session.follow(recorded)

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._recording.close()
        if error is not None:
            error.__traceback__ = _without_our_frames(traceback)

    def compile(self, function: Any) -> Any:
        """What a decorator made of a `def` may be a cache or a command, and has to stay one."""
        if type(function) is FunctionType:
            function = tracelab.jit(function, **self._options)
        if is_compiled(function):
            self.session.follow(function.session)
        return function

    def run(self, index: int) -> None:
        file = sys._getframe(1).f_code.co_filename
        function = statements.as_function(self._runs[index], file, self._namespace)
        self.keep(tracelab.jit(function, **self._options)())

    def keep(self, value: object) -> None:
        self._value = value

    def take(self) -> object:
        value, self._value = self._value, None
        return value

    def timed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`timed(f)(x)` times `f(x)`, and gives it back to be called from the cell's own frame."""

        def prepare(*args: Any, **kwargs: Any) -> Callable[[], Any]:
            self._benchmark(function, args, kwargs)
            return functools.partial(function, *args, **kwargs)

        return prepare

    def time(self, index: int) -> None:
        """Time a twin that takes its variables as arguments, so that every call starts alike."""
        run, file = self._runs[index], sys._getframe(1).f_code.co_filename
        inputs = {
            name: _copy_of(value)
            for name in statements.names_in(run)
            if name in self._namespace
            and not isinstance(value := self._namespace[name], ModuleType | FunctionType | type)
        }
        twin = statements.as_function(run, file, self._namespace, list(inputs))
        self._benchmark(tracelab.jit(twin, **self._options), (), inputs)

    def _benchmark(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """A failure is left for the real run to raise, with its own traceback."""
        try:
            report = tracelab.benchmark(function, *args, **kwargs)
        except Exception as error:
            name = getattr(function, "__name__", "a call")
            self.untimed.append(f"--bench could not time {name}: it raised {type(error).__name__}.")
        else:
            self.reports.append(report)
            slowest = max(self.reports, key=lambda each: each.plain_s)
            self.session.set_benchmark(slowest.as_dict())


def _copy_of(value: object) -> object:
    try:
        return value if callable(value) else copy.deepcopy(value)
    except (TypeError, copy.Error):  # A file, a lock or a generator.
        return value
