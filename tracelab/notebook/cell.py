"""Top-level code under the compiler: a `%%jit` cell, or a script under `tracelab run`.

`rewriting` makes the code call its `Cell`, which compiles what it then finds worth it.
"""

from __future__ import annotations

import ast
import itertools
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, TracebackType
from typing import Any, NamedTuple, TypeGuard

import numpy as np

import tracelab
from tracelab.notebook import statements
from tracelab.notebook.rewriting import Piece, Rewriter
from tracelab.notebook.scopes import Scope
from tracelab.notebook.worth import Judge, package_of
from tracelab.runtime.dispatch.cache import Unit
from tracelab.runtime.dispatch.compiled import Compiled, callee_of, stand_in, unit_of
from tracelab.runtime.dispatch.twins import twin_of, users_function
from tracelab.runtime.support.postmortem import record_failure
from tracelab.runtime.support.recursion import most_room
from tracelab.runtime.support.tracebacks import is_our_code, tidy
from tracelab.runtime.tools.cell_benchmark import CellBenchmark
from tracelab.runtime.tools.plain import with_plain_helpers
from tracelab.settings import Options
from tracelab.timeline import Session
from tracelab.timeline.meters import Meter, Spot
from tracelab.timing.clock import Running, compiling

# Rewritten code finds its cell here, which keeps the user's namespace free of our names.
RUNNING: dict[int, Cell] = {}
_numbers = itertools.count()
_MOST_NAMED = 4


def is_compiled(function: object) -> TypeGuard[Compiled]:
    return issubclass(type(function), Compiled)


class _Stretch(NamedTuple):
    """Pieces in a row, which are one function."""

    indexes: list[int]
    unit: Unit
    function: Any


class Cell:
    """With `mute`, which stops the host's output, the cell is also benchmarked."""

    def __init__(
        self, name: str, options: Mapping[str, Any], *, mute: Callable[[], None] | None = None
    ) -> None:
        self.session = Session(name)
        self.benchmark = mute and CellBenchmark(self.session, mute)
        self._options = Options(**options)
        self._number = next(_numbers)
        self._rewriter = Rewriter(
            f"__import__('sys').modules[{__name__!r}].RUNNING[{self._number}]"
        )
        self._stretches: dict[int, _Stretch | None] = {}  # By their first piece.
        self._done: set[int] = set()  # They ran with an earlier piece, and are yet to be reached.
        self._value: object = None
        self._latest: dict[object, tuple[object, Any]] = {}
        self._defined: list[Compiled] = []
        self._made: list[Compiled] = []  # Those of them that no decorator had compiled.
        self._left_alone: dict[str, None] = {}
        self._recording = ExitStack()
        self._meter = Meter()
        self._began = 0.0
        RUNNING[self._number] = self

    def rewrite(self, body: list[ast.stmt], interactivity: str = "none") -> list[ast.stmt]:
        with most_room():
            rewritten = self._rewriter.rewrite(body, interactivity)
        self.session.remarks += self._rewriter.obstacles
        return rewritten

    def record_dynamo(self) -> None:
        """Instead of `rewrite`: the code runs as it is, and is recorded until `close`."""
        self.session.follow(self._recording.enter_context(tracelab.record(dynamo=True)))
        self.session.why_empty = (
            "`torch.compile` traced nothing. What it had compiled before is traced again only"
            " after `torch._dynamo.reset()`."
        )

    def close(self) -> None:
        self._recording.close()
        RUNNING.pop(self._number, None)

    def conclude(self, error: BaseException | None) -> None:
        """Only what escaped the whole counts as its failure, whatever its calls raised."""
        if error is None or isinstance(error, SystemExit):
            self.session.clear_failure()
            self.session.why_empty = self.session.why_empty or self._why_empty()
        else:
            record_failure([self.session], error)
        # Every `def` is compiled, without the user's asking for each.
        for function in self._made:
            stand_in(function, with_plain_helpers(callee_of(function).function))

    def _why_empty(self) -> str:
        if self._defined:
            names = _listed([unit_of(function).name for function in self._defined])
            return f"Nothing calls {names} yet, so there is nothing to compile."
        called = list(filter(None, self._left_alone))
        text = "It has no loop that computes, no statement that only works on arrays, and no call"
        text += " of an ordinary function of your own."
        return f"{text} It calls {_listed(called)}." if called else text

    # What the rewritten code calls.

    def __enter__(self) -> None:
        recorded = self._recording.enter_context(tracelab.record())
        self.session.follow(recorded)
        caller = sys._getframe(1)
        spot = Spot(caller.f_code.co_filename, caller.f_lineno, caller.f_code.co_qualname, "python")
        self._recording.enter_context(Running(self._meter.account("cell", spot)))
        self._began = time.perf_counter()

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self.benchmark:
            self.benchmark.count(time.perf_counter() - self._began)
        self._recording.close()
        self._latest.clear()
        if error is not None and traceback is not None:
            _drop_own_frames(error, traceback)

    def compile(self, function: Any) -> Any:
        """What a decorator made of a `def` may be a cache or a command, and has to stay one."""
        if type(function) is FunctionType:
            plain, function = function, Compiled(function, self._options)
            stand_in(function, plain)  # Now, so that no guard reads what is replaced later.
            self._made.append(function)
        if is_compiled(function):
            self._defined.append(function)
            self.session.follow(function.session)
        return function

    def callee(self, callee: Any) -> Any:
        """What to call in its place: compiled, if it is the user's own."""
        if type(callee) is BuiltinFunctionType or type(callee) is np.ufunc:
            self._left_alone[callee.__name__] = None
            return callee
        function = callee.__func__ if type(callee) is MethodType else callee
        with self._apart():
            compiled = self._compiled(function)
        if compiled is None:
            return callee
        callee = compiled if function is callee else MethodType(compiled, callee.__self__)
        return self.benchmark.timed(unit_of(compiled).name, callee) if self.benchmark else callee

    def _compiled(self, function: Any) -> Any:
        # A plain loop comes here on each trip.
        known, compiled = self._latest.get(key := _key_of(function), (self, None))
        if known is function:
            return compiled
        # To be watched, a function that was compiled without `watch` needs a twin too.
        if is_compiled(function) and unit_of(function).options.watch >= self._options.watch:
            compiled = function
        elif (compiled := twin_of(function, self._options)) is None:
            self._left_alone[_name_of(function)] = None
        if is_compiled(compiled):
            # Its entries may be those of an earlier cell, and this one would show nothing.
            unit_of(compiled).drop_outdated()
            for trace in compiled.session.traces:
                self.session.add(trace)
        self._latest[key] = function, compiled
        return compiled

    def run(self, index: int, variables: FunctionType) -> bool:
        """Run a piece compiled, with those after it, if that is worth it. Says whether it ran."""
        if index in self._done:
            self._done.remove(index)
            return True
        caller = sys._getframe(1)
        with self._apart(), compiling(caller.f_code.co_filename, caller.f_lineno):
            scope = Scope(caller, variables)
            if index not in self._stretches:
                with most_room():
                    self._stretches[index] = self._stretch(index, scope)
            if (stretch := self._stretches[index]) is None:
                return False
            function: Callable[..., Any] = stretch.function
            if (code := stretch.function.__code__).co_freevars:
                scope.lend(code.co_freevars)
                plain = statements.as_function(code, scope.globals, scope.cells)
                function = Compiled(plain, self._options, unit=stretch.unit)
            if self.benchmark:
                pieces = [self._rewriter.pieces[each] for each in stretch.indexes]
                function = self.benchmark.timed(_lines_of(pieces), function)
        try:
            self._value = function()
        finally:
            scope.take_back()
        self._done.update(stretch.indexes[1:])
        return True

    def _stretch(self, first: int, scope: Scope) -> _Stretch | None:
        pieces, indexes = self._rewriter.pieces, []
        index: int | None = first
        judge = Judge(scope.values())
        while index is not None and scope.admits(statement := pieces[index].statement):
            if not judge.gains(statement) or (
                pieces[index].is_part and not judge.iterates(statement)
            ):
                break
            indexes.append(index)
            judge = judge.after(statement)
            # Only a piece's own lambda gives its variables.
            index = None if scope.is_function else pieces[index].next
        if not indexes:
            return None
        body = [
            statements.echoing(piece.statement) if piece.echoes else piece.statement
            for piece in map(pieces.__getitem__, indexes)
        ]
        variables = scope.variables_of(body)
        has_value = pieces[indexes[-1]].has_value
        try:
            code = statements.as_code(body, scope.file, variables, has_value=has_value)
        except SyntaxError:  # As where a loop's `else` leaves an outer loop.
            return None
        empty = {name: CellType() for name in code.co_freevars}
        function = statements.as_function(code, scope.globals, empty)
        compiled = Compiled(function, self._options)
        return _Stretch(indexes, unit_of(compiled), compiled)

    def keep(self, value: object) -> None:
        self._value = value

    def take(self) -> object:
        value, self._value = self._value, None
        return value

    def _apart(self) -> AbstractContextManager[None]:
        return self.benchmark.apart() if self.benchmark else _NOTHING


_NOTHING = nullcontext()


def _drop_own_frames(error: BaseException, traceback: TracebackType) -> None:
    """The frame of compiled statements stands for the one that asked for them."""
    entry = traceback.tb_next
    through_run = entry is not None and entry.tb_frame.f_code is Cell.run.__code__
    while entry is not None and is_our_code(entry.tb_frame.f_code):
        entry = entry.tb_next
    is_replaced = through_run and entry and entry.tb_frame.f_code.co_name == statements.MODULE
    tidy(error, skip=1 if is_replaced else 0)


def _key_of(function: object) -> object:
    """Closures of one code take turns under it, so that a loop that makes them keeps just one."""
    if type(function) is FunctionType:
        return id(function.__code__)
    return id(
        function if issubclass(type(function), type) or is_compiled(function) else type(function)
    )


def _lines_of(pieces: list[Piece]) -> str:
    first, last = pieces[0].statement.lineno, pieces[-1].statement.end_lineno
    return f"line {first}" if first == last else f"lines {first} to {last}"


def _name_of(callee: object) -> str:
    if function := users_function(callee):
        return function.__qualname__
    if type(callee) in (FunctionType, type) or package_of(callee) == "numpy":
        return str(getattr(callee, "__qualname__", ""))
    return type(callee).__qualname__


def _listed(names: list[str]) -> str:
    quoted = [f"`{name}`" for name in dict.fromkeys(names)]
    if len(quoted) > _MOST_NAMED:
        quoted[_MOST_NAMED:] = ["others"]
    return " and ".join(filter(None, (", ".join(quoted[:-1]), quoted[-1])))
