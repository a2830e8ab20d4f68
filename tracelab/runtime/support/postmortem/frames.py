"""The frames of a traceback, recorded as a trace of one step."""

from __future__ import annotations

import functools
import itertools
import linecache
import os
import sysconfig
import weakref
from types import CellType, FunctionType, MethodType, ModuleType, TracebackType
from typing import Any

import numpy as np

from tracelab.cpython import instructions as ins
from tracelab.cpython.postmortem import cells_of, outdated, standing, variables_of
from tracelab.cpython.program import Program
from tracelab.cpython.variables import changed_by_handlers, maker_of
from tracelab.dynamo import describe_real
from tracelab.guards.wording import brief, type_text
from tracelab.runtime.support.tracebacks import is_our_code
from tracelab.timeline.history import with_source
from tracelab.timeline.records import NOT_KEPT, CodeRecord, ValueRecord
from tracelab.timeline.trace import Trace

_STANDARD_LIBRARY = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
# Of a longer chain, only so many frames at each end have their variables described.
_DESCRIBED_AT_EACH_END = 50
_SCALARS = (type(None), bool, int, float, complex, str, bytes)
_KINDS: tuple[tuple[str, tuple[type, ...]], ...] = (
    ("array", (np.ndarray,)),
    ("number", (np.number, np.bool_)),
    ("constant", _SCALARS),
    ("container", (tuple, list, dict, set, frozenset)),
    ("function", (FunctionType, MethodType)),
    ("exception", (BaseException,)),
)

_records: weakref.WeakKeyDictionary[Program, CodeRecord] = weakref.WeakKeyDictionary()


def described(value: Any) -> ValueRecord:
    if record := describe_real(value):
        return record
    kind = next((kind for kind, classes in _KINDS if issubclass(type(value), classes)), "object")
    return ValueRecord(kind, type_text(value), "" if type(value) is np.ndarray else brief(value))


class RealFrame:
    """It refers to the user's values, so it must not outlive the recording of its failure."""

    def __init__(self, entry: TracebackType, home: str) -> None:
        self._frame = frame = entry.tb_frame
        self.code, self.globals = frame.f_code, frame.f_globals
        self.program, self.at, self._doubtful = standing(entry)
        self._entry = entry
        self.is_user = _is_users(self.code.co_filename, self.globals, home)
        self.is_top_level = self.code.co_name == "<module>"
        self.is_described = False
        self.variables: dict[str, Any] = {}
        self.unchanged: dict[str, Any] = {}  # Those that are as they were at the instruction.
        self.has_run_on = False  # It caught the exception, and left the handler.
        self.cell_names = [
            name
            for name in self.program.slots
            if name in self.code.co_cellvars or name in self.program.free
        ]
        self.cells: dict[str, CellType] = {}
        self._scopes: dict[str, str] = {}

    def read(self, callers: list[RealFrame]) -> None:
        self.is_described = True
        self.variables = variables_of(self._frame)
        for name in outdated(self._entry).difference(self.cell_names):
            self.variables.pop(name, None)
            self._doubtful |= {name}
        if not self.has_run_on:
            changed = changed_by_handlers(self.program, self.at)
            self.unchanged = {n: v for n, v in self.variables.items() if n not in changed}
        self.cells = cells_of(self._frame, self.cell_names, self.variables)
        for name, cell in self.cells.items():
            for caller in callers if name in self.program.free else ():
                if name not in caller.program.free and caller.cells.get(name) is cell:
                    self._scopes[name] = caller.code.co_qualname

    @property
    def is_at_raise(self) -> bool:
        return any(isinstance(op, ins.Raise) for op in self.program.instructions[self.at].ops)

    def scope_of(self, name: str) -> str:
        """The function that made a cell."""
        if name not in self.program.free:
            return self.code.co_qualname
        return self._scopes.get(name) or maker_of(name, self.code, self.globals)

    def shown(self) -> dict[str, ValueRecord]:
        """Each variable that was bound, or may have been."""
        names = [name for name in self.program.slots if name.isidentifier()]
        if not self.is_described:
            return dict.fromkeys(names, NOT_KEPT)
        if self.is_top_level:
            named = _names_in(self.program, (ins.LoadName, ins.StoreName))
            names += [n for n in named if not _is_furniture(n, self.variables.get(n))]
        return {
            name: described(self.variables[name]) if name in self.variables else NOT_KEPT
            for name in names
            if name in self.variables or name in self._doubtful
        }

    def record(self) -> CodeRecord:
        known = _records.get(self.program)
        if known is None or known.user != self.is_user:
            code = self.code
            rows = [(i.offset, i.opname, i.argrepr, i.line) for i in self.program.instructions]
            spans = [raw.position for raw in self.program.raw]
            columns = tuple(
                (s.line or 0, s.column or 0, s.end_line or 0, s.end_column or 0)
                for s in (spans if self.is_user and linecache.getlines(code.co_filename) else ())
            )
            place = code.co_name, code.co_qualname, code.co_filename, code.co_firstlineno
            known = with_source(CodeRecord(*place, rows, (), self.is_user, columns))
            _records[self.program] = known
        return known


def _handlers(program: Program, at: int) -> list[int]:
    """Those that an exception from an instruction passes, innermost first."""
    chain: list[int] = []
    while (handler := program.instructions[at].handler) and handler.target not in chain:
        chain.append(at := handler.target)
    return chain


def _is_raised_later(frame: RealFrame, before: RealFrame) -> bool:
    """Whether `before` raises what `frame` caught, from outside the handler that caught it."""
    program = frame.program
    if not before.is_at_raise:
        return False
    if before.program is not program:
        return True
    # A handler's body is covered by the next in the chain, which cleans up after it.
    around = _handlers(program, before.at)
    return not any(
        ins.EnterHandler() in program.instructions[handler].ops
        and handler not in around
        and cleanup in around
        for handler, cleanup in itertools.pairwise(_handlers(program, frame.at))
    )


def _is_users(file: str, globals: dict[str, Any], home: str) -> bool:
    module = globals.get("__name__")
    if home and type(module) is str and module.partition(".")[0] == home:
        return True
    # Cython gives its frames the relative paths of their sources.
    return not (
        file.startswith(_STANDARD_LIBRARY)
        or file.endswith((".pyx", ".pxi"))
        or any(folder in file for folder in _INSTALLED)
    )


def _is_furniture(name: str, value: Any) -> bool:
    """Whether a global is a module, a class or Python's own, which nobody looks for."""
    return name.startswith("__") or issubclass(type(value), ModuleType | type)


@functools.lru_cache(maxsize=64)
def _names_in(program: Program, kinds: tuple[type, ...]) -> tuple[str, ...]:
    ops: list[Any] = [op for i in program.instructions for op in i.ops if isinstance(op, kinds)]
    return tuple(dict.fromkeys(op.name for op in ops))


def frames_of(error: BaseException, home: str, *, is_brief: bool) -> list[RealFrame]:
    """Outermost first, without tracelab's own and those that only run a cell or a script."""
    frames: list[RealFrame] = []
    entry = BaseException.__traceback__.__get__(error)  # type: ignore[union-attr]
    while entry is not None:
        code = entry.tb_frame.f_code
        if not is_our_code(code) and (frames or code.co_name != "run_code"):
            frames.append(RealFrame(entry, home))
        entry = entry.tb_next
    for before, frame in () if is_brief else itertools.pairwise(frames):
        frame.has_run_on = _is_raised_later(frame, before)
    ends = _DESCRIBED_AT_EACH_END
    read = [] if is_brief else frames[:ends] + frames[ends:][-ends:]
    for depth, frame in enumerate(read):
        frame.read(read[:depth])
    return frames


def to_trace(frames: list[RealFrame]) -> Trace:
    root = frames[0].code if frames else None
    place = (root.co_qualname, root.co_filename, root.co_firstlineno) if root else ("", "", 0)
    trace = Trace(*place, {})
    codes: dict[Program, int] = {}
    cells: dict[int, int] = {}  # By the real cell's id.
    number = -1
    for frame in frames:
        if frame.program not in codes:
            codes[frame.program] = len(trace.codes)
            trace.codes.append(frame.record())
        number = trace.frame(codes[frame.program], number)
        shown = frame.shown()
        for name in frame.cell_names if frame.is_described else ():
            _bind(trace, number, frame, name, shown.pop(name, None), cells)
        for name, record in shown.items():
            trace.set_local(number, name, trace.value(record))
        trace.set_stack(number, [], frame.at)
    if frames:
        trace.step(number, frames[-1].at, [])
    trace.finish(seconds=0.0, guard_source="", entry=False)
    return trace


def _bind(
    trace: Trace,
    number: int,
    frame: RealFrame,
    name: str,
    content: ValueRecord | None,
    cells: dict[int, int],
) -> None:
    real = frame.cells.get(name)
    if real is None and content is not None and content is not NOT_KEPT:
        cell = -1  # Its frame runs on, or it is a comprehension's.
    else:
        cell = cells.get(id(real), -1)
    if cell < 0:
        cell = trace.cell(name, frame.scope_of(name))
        trace.set_cell(cell, -1 if content is None else trace.value(content))
        if real is not None:
            cells[id(real)] = cell
    is_used = name in _names_in(frame.program, (ins.LoadCell, ins.StoreCell, ins.DeleteCell))
    role = "owns" if name not in frame.program.free else "uses" if is_used else "passes"
    trace.bind_cell(number, name, cell, role)
