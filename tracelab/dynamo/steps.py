"""One attempt of Dynamo's at a frame, as steps with their stacks, locals and cells."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple

from torch._dynamo.resume_execution import ContinueExecutionCache
from torch._dynamo.variables.misc import CellVariable, DeletedVariable

from tracelab.dynamo.places import MakerOf, Place, is_folded
from tracelab.dynamo.values import Values, brief, realised, source_name
from tracelab.timeline.records import CodeRecord
from tracelab.timeline.trace import Trace

# After one of these, only the frame's own stack and locals can be other than before.
_QUIET = frozenset(
    ("LOAD_FAST", "STORE_FAST", "LOAD_CONST", "PUSH_NULL", "PRECALL", "KW_NAMES", "POP_TOP")
)
_RESUME_PLUMBING = frozenset(
    ("__nested_resume_fns", "__nested_frame_values", "__is_tracing_resume_prologue")
)
_ARITHMETIC = ("+", "&", "//", "<<", "@", "*", "%", "|", "**", ">>", "-", "/", "^")
_SYMBOLS = {
    "BINARY_OP": (*_ARITHMETIC, *(f"{symbol}=" for symbol in _ARITHMETIC), "[]"),
    "IS_OP": ("is", "is not"),
    "CONTAINS_OP": ("in", "not in"),
}
_CELL_ACCESS = {"LOAD_DEREF": False, "STORE_DEREF": True, "DELETE_DEREF": True}  # Does it write?


def original(code: CodeType) -> CodeType:
    """The user's function that a resume function was made of."""
    made = ContinueExecutionCache.generated_code_metadata.get(code)
    return code if made is None else original(made.code)


def _argument(instruction: Any) -> str:
    opname, value = instruction.opname, instruction.argval
    if instruction.target is not None:
        return f"to {instruction.target.offset}"
    if type(value) is CodeType:
        return f"<code {value.co_name}>"
    if opname in _SYMBOLS:
        return _SYMBOLS[opname][int(instruction.arg)]
    if opname in ("LOAD_CONST", "RETURN_CONST", "KW_NAMES"):
        return brief(value, 2)
    return value if type(value) is str else "" if instruction.arg is None else str(instruction.arg)


def code_record(code: CodeType, instructions: list[Any], *, is_user: bool) -> CodeRecord:
    """`instructions` are Dynamo's, which has rewritten a few of CPython's."""
    rows, columns = [], []
    line = code.co_firstlineno
    for each in instructions:
        first, last, start, end = [part or 0 for part in each.positions or (0, 0, 0, 0)]
        line = first or line
        rows.append((each.offset or 0, each.opname, _argument(each), line))
        columns.append((first, start, last, end))
    own = original(code)
    jumps = [at for at, each in enumerate(instructions) if "JUMP" in each.opname]
    if own is not code and jumps:  # A resume function's prologue belongs to the line it jumps to.
        end = jumps[0] + 1
        line = rows[instructions.index(instructions[jumps[0]].target)][3]
        rows[:end] = [(offset, opname, text, line) for offset, opname, text, _ in rows[:end]]
        columns[:end] = [(0, 0, 0, 0)] * end
    place = own.co_name, own.co_qualname, own.co_filename, own.co_firstlineno
    return CodeRecord(*place, rows, (), is_user, tuple(columns) if is_user else ())


class Made(NamedTuple):
    """An FX node, as it was added."""

    id: int
    place: Place


@dataclass(eq=False)
class Frame:
    translator: Any
    number: int
    code: CodeRecord
    caller: Frame | None
    cells: dict[str, tuple[Any, int]] = field(default_factory=dict)
    step: int = -1
    instruction: int = 0
    stack: list[Any] = field(default_factory=list)  # As it was before the latest step.
    held: dict[str, Any] = field(default_factory=dict)
    changing: dict[str, Any] = field(default_factory=dict)  # The locals that are not settled.

    @property
    def line(self) -> int:
        return self.code.instructions[self.instruction][3]

    def chain(self) -> list[Frame]:
        """Outermost first."""
        frames = [self]
        while frames[-1].caller:
            frames.append(frames[-1].caller)
        return frames[::-1]

    def users(self) -> Frame:
        frame = self
        while not frame.code.user and frame.caller:
            frame = frame.caller
        return frame

    def place(self) -> Place:
        user = self.users()
        return Place(self.step, self.number, user.code.file, user.line)


class Attempt:
    """It holds Dynamo's translators and trackers, so it must go when the compilation ends."""

    def __init__(self, trace: Trace, code: CodeType, cell_names: dict[str, str], maker_of: MakerOf):
        self._trace, self._root_code, self._maker_of = trace, code, maker_of
        self._cell_names = cell_names
        self.first_step = trace.step_count
        self.output: Any = None
        self.root: Frame | None = None
        self.current: Frame | None = None
        self.nodes: dict[Any, Made] = {}
        self.guards: list[tuple[Any, Place]] = []
        self.values = Values(trace, self.nodes, cell_names)
        self.frames: dict[int, Frame] = {}  # By the translator's id.
        self._codes: dict[int, tuple[int, frozenset[str]]] = {}  # With the cells that it touches.
        self._cells: dict[int, int] = {}
        self._counts = itertools.count(-2, -1), itertools.count()
        self._previous: Any = None

    def place(self) -> Place:
        trace = self._trace
        return self.current.place() if self.current else Place(-1, -1, trace.file, trace.line)

    def add_node(self, node: Any) -> None:
        self.nodes[node] = Made(next(self._counts[node.op != "placeholder"]), self.place())
        name = node.target if type(node.target) is str else ""
        if node.op == "call_method" and name.endswith(("squeeze_", "resize_", "transpose_", "t_")):
            self.values.forget()  # It changes a shape in place.
            for frame in self.current.chain() if self.current else ():
                frame.changing.update(frame.held)

    def step(self, translator: Any, instruction: Any) -> None:
        if translator.output is not self.output:
            # A back end or an export may trace something else meanwhile.
            if self.output is not None or translator.f_code is not self._root_code:
                return
            self.output = translator.output
        frame, previous = self.current, self._previous
        if frame and previous.opname in _CELL_ACCESS and previous.argval in frame.cells:
            cell = frame.cells[previous.argval][1]
            self._trace.touch_cell(frame.number, cell, _CELL_ACCESS[previous.opname])
        is_quiet = previous is not None and previous.opname in _QUIET
        if frame is None or frame.translator is not translator:
            frame, is_quiet = self._enter(translator), False
        self._show_locals(frame)
        live: Frame | None = None if is_quiet else frame
        while live:
            self._refresh(live)
            live = live.caller
        frame.stack = translator.stack.copy()
        frame.instruction = translator.instruction_pointer - 1
        stack = list(map(self.values.number, frame.stack))
        frame.step = self._trace.step(frame.number, frame.instruction, stack)
        self.current, self._previous = frame, instruction

    def _enter(self, translator: Any) -> Frame:
        running = self.output._current_tx
        caller = self.frames.get(id(running[-2])) if len(running) > 1 else None
        parent = caller.number if caller else -1
        frame = self.frames.get(id(translator))
        if frame is None:
            code, touched = self._code(translator)
            number = self._trace.frame(code, parent)
            frame = Frame(translator, number, self._trace.codes[code], caller)
            self.frames[id(translator)] = frame
            self.root = self.root or frame
            self._bind_cells(frame, touched)
            self._label(frame)
        elif frame.caller is not caller:  # A generator, resumed from elsewhere.
            frame.caller = caller
            self._trace.reparent(frame.number, parent)
        return frame

    def _code(self, translator: Any) -> tuple[int, frozenset[str]]:
        code, instructions = translator.f_code, translator.instructions
        if id(code) not in self._codes:
            # Every line of a trace needs a frame of the user's, so the outermost counts as one.
            is_user = code is self._root_code or not is_folded(code.co_filename)
            touched = frozenset(i.argval for i in instructions if i.opname in _CELL_ACCESS)
            record = code_record(code, instructions, is_user=is_user)
            self._codes[id(code)] = self._trace.code(record), touched
        return self._codes[id(code)]

    def _label(self, frame: Frame) -> None:
        names = frame.translator.f_code.co_varnames
        if frame.code.name == "forward" and frame.caller and names:
            owner = frame.translator.symbolic_locals.get(names[0])
            if names[0] in frame.cells:
                owner = self.content(frame.cells[names[0]][0])
            value = owner is not None and self._trace.values[self.values.number(owner)]
            if value and value.kind == "module":
                self._trace.labels[frame.number] = repr(value)

    def _bind_cells(self, frame: Frame, touched: frozenset[str]) -> None:
        translator = frame.translator
        code, own = translator.f_code, original(translator.f_code)
        for name in (*code.co_cellvars, *code.co_freevars):
            cell = translator.symbolic_locals.get(name)
            if type(cell) is not CellVariable:
                continue
            is_own = name in own.co_cellvars
            if id(cell) not in self._cells:
                maker = "" if is_own else self._maker_of(name, own, translator.f_globals)
                self._cells[id(cell)] = self._trace.cell(name, maker or own.co_qualname)
                first = vars(cell)["pre_existing_contents"]
                if first is not None and (source := source_name(first)).endswith("cell_contents"):
                    self._cell_names[source] = name
            frame.cells[name] = cell, self._cells[id(cell)]
            role = "owns" if is_own else "uses" if name in touched else "passes"
            self._trace.bind_cell(frame.number, name, self._cells[id(cell)], role)

    def content(self, cell: Any) -> Any:
        """What a cell holds now, or None."""
        written = self.output.side_effects.store_attr_mutations.get(cell, {})
        content = written.get("cell_contents", vars(cell)["pre_existing_contents"])
        return None if type(realised(content)) is DeletedVariable else content

    def _show_locals(self, frame: Frame) -> None:
        now, held = frame.translator.symbolic_locals, frame.held
        for name, tracker in now.items():
            if held.get(name) is not tracker:
                held[name] = tracker
                self._show(frame, name, tracker)
        if len(held) > len(now):
            for name in held.keys() - now.keys():
                del held[name]
                frame.changing.pop(name, None)
                self._trace.set_local(frame.number, name, -1)

    def _show(self, frame: Frame, name: str, tracker: Any) -> None:
        if name in frame.cells or name in _RESUME_PLUMBING:
            return
        self._trace.set_local(frame.number, name, self.values.number(tracker))
        if id(tracker) in self.values.settled:
            frame.changing.pop(name, None)
        else:
            frame.changing[name] = tracker

    def _refresh(self, frame: Frame) -> None:
        for name, tracker in list(frame.changing.items()):
            self._show(frame, name, tracker)
        for cell, number in frame.cells.values():
            content = self.content(cell)
            self._trace.set_cell(number, -1 if content is None else self.values.number(content))
