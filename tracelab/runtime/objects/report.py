"""Tells the session what the object compiler has made, as a trace like any other."""

from __future__ import annotations

import linecache
import zlib
from collections.abc import Hashable
from types import FunctionType

from tracelab.cpython import instructions as ins
from tracelab.objects.compiler.builder import FIRST_BET, Step
from tracelab.objects.compiler.values import (
    Bool,
    Const,
    Float,
    Frame,
    Int,
    Value,
    Virtual,
    Wide,
    is_unbound,
)
from tracelab.objects.model.profiles import Profile
from tracelab.objects.model.protocols import is_atom
from tracelab.runtime.objects.native import Native
from tracelab.timeline.records import (
    CodeRecord,
    GuardRecord,
    KernelRecord,
    NodeRecord,
    RecompileRecord,
    ValueRecord,
)
from tracelab.timeline.trace import Trace

Place = tuple[Profile, int]
_NUMBERS: dict[type, str] = {Int: "int", Wide: "wide int", Float: "float", Bool: "bool"}
_QUICK = "it is not optimised: that is done in the background, for the versions that last"
_CONTROL = ("the loop", "the branch")


def _code_record(profile: Profile) -> CodeRecord:
    code = profile.code
    rows = [(each.offset, each.opname, each.argrepr, each.line) for each in profile.instructions]
    place = code.co_name, code.co_qualname, code.co_filename, code.co_firstlineno
    return CodeRecord(*place, rows, (), profile.is_user)


def _line_of(place: Place) -> tuple[str, int]:
    return place[0].code.co_filename, place[0].instructions[place[1]].line


def _user_place(step: Step) -> Place:
    return next((place for place in reversed(step.places) if place[0].is_user), step.places[0])


def _value_record(value: Value, step: Step) -> ValueRecord:
    if is_unbound(value):
        return ValueRecord("null", "", "NULL")
    if type(value) in _NUMBERS:
        return ValueRecord("number", _NUMBERS[type(value)])
    if isinstance(value, Virtual):
        return ValueRecord("object", value.kind.value, f"{value.kind.value} in registers")
    if isinstance(value, Const):
        cls = type(value.value)
        if cls is FunctionType:
            return ValueRecord("function", "function", value.value.__qualname__)
        is_short = is_atom(cls) and value.value.__sizeof__() < 200
        return ValueRecord("constant", cls.__name__, repr(value.value) if is_short else "")
    cls = step.classes.get(value, object)
    return ValueRecord("object", cls.__qualname__)


class _Describer:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.nodes: list[NodeRecord] = []
        self.lines: dict[tuple[str, int], dict[str, None]] = {}
        self._codes: dict[Profile, int] = {}
        self._frames: dict[Hashable, int] = {}
        self._numbers: dict[Hashable, int] = {}
        self._makers: dict[Value, int] = {}
        self._latest = -1

    def _frame(self, places: list[Place]) -> int:
        key = *places[:-1], places[-1][0]
        if key not in self._frames:
            parent = self._frame(places[:-1]) if len(places) > 1 else -1
            if (profile := places[-1][0]) not in self._codes:
                self._codes[profile] = self.trace.code(_code_record(profile))
            self._frames[key] = self.trace.frame(self._codes[profile], parent)
            if parent >= 0:
                self.trace.set_stack(parent, [], places[-2][1])
        return self._frames[key]

    def add(self, step: Step) -> None:
        trace, places = self.trace, [place for place in step.places if not place[0].is_hidden]
        if not places:
            return
        frame = self._frame(places)
        for value in step.stack:
            self._makers.setdefault(value, self._latest)
        self._latest = -1
        if not step.places[-1][0].is_hidden:
            for name, value in zip(places[-1][0].slots, step.slots, strict=True):
                held = -1 if is_unbound(value) else trace.value(_value_record(value, step))
                trace.set_local(frame, name, held)
            trace.step(
                frame, places[-1][1], [trace.value(_value_record(v, step)) for v in step.stack]
            )
        file, line = _line_of(_user_place(step))
        number = max(trace.step_count - 1, 0)
        parent = self._loops(places, frame, number)
        for name in step.bets:
            if (key := (file, line, name)) not in self._numbers:
                self._numbers[key] = -1
                check = f"is a {name}"
                trace.add_guard(
                    GuardRecord(f"an operand on line {line}", check, check, number, file, line)
                )
        operands = step.stack[
            -len(step.places[-1][0].sites[step.places[-1][1]].operands) or len(step.stack) :
        ]
        inputs = tuple({self._makers[value] for value in operands} - {-1})
        for work, is_native in step.work:
            if work == "the loop":
                continue
            self.lines.setdefault((file, line), {})[work if is_native else f"{work} (C API)"] = None
            if work not in _CONTROL:
                kind = "op" if is_native else "library"
                row = "object", work, work, "", inputs, parent, number, frame, file, line, kind
                self._latest = self._node((step.places, work), *row)

    def _node(self, key: Hashable, *row: object) -> int:
        if key not in self._numbers:
            self._numbers[key] = len(self.nodes)
            self.nodes.append(NodeRecord(len(self.nodes), *row))  # type: ignore[arg-type]
        return self._numbers[key]

    def _loops(self, places: list[Place], frame: int, step: int) -> int:
        parent = -1
        for depth, (profile, index) in enumerate(places):
            around = [each for each in profile.program.flow.loops.values() if index in each.body]
            for loop in sorted(around, key=lambda each: -len(each.body)):
                ops = profile.instructions[loop.header].ops
                name = "for" if ops and isinstance(ops[-1], ins.ForIter) else "while"
                place = _line_of((profile, loop.header))
                self.lines.setdefault(place, {})
                row = name, name, name, "", (), parent, step, frame, *place, "control"
                parent = self._node((*places[:depth], profile, loop.header), *row)
        return parent

    def listing(self) -> str:
        rows = []
        for (file, line), work in self.lines.items():
            rows.append(f"line {line}: {linecache.getline(file, line).strip()}")
            rows += [f"    {each}" for each in work]
        return "\n".join(rows)


def describe(native: Native, earlier: Native | None, loop: Frame | None) -> None:
    """`loop` is the innermost frame, if the code takes over in the middle of a call."""
    trace, builder = native.trace, native.module.builder
    describer = _Describer(trace)
    for step in builder.steps:
        describer.add(step)
    for watch in builder.watches.values():
        record = GuardRecord(
            watch.source, watch.check, "is the same", 0, trace.file, trace.line, True
        )
        trace.add_guard(record)
    trace.set_graph(describer.nodes, describer.listing())
    text = "compiled on the real objects, for the classes that it had met"
    if loop is not None:
        text += "; this version takes over in the middle of a loop"
    files = {trace.file: [trace.line]}
    for file, line in {_line_of(_user_place(step)): None for step in builder.steps}:
        files.setdefault(file, []).append(line)
    for file, lines in files.items():
        trace.note("objects", text, file, min(lines), lines)
    if earlier is not None:
        trace.add_recompile(RecompileRecord(trace.function, earlier.trace, *_why_again(earlier)))
    trace.finish(seconds=native.seconds, guard_source="", entry=True)
    builder.steps[1:] = []


def _why_again(native: Native) -> tuple[str, str, str, str]:
    if not native.is_valid:
        return native.problem, "is the same", "as it was", "changed"
    if not native.taken:
        return "an argument", "has the same class", "the classes seen so far", "another"
    frames = native.exits[native.taken.most_common(1)[0][0]].state.frames
    frame = next((each for each in reversed(frames) if each.profile.is_user), frames[0])
    source = f"line {frame.instruction.line}"
    if native.failures.most_common(1)[0][0] >= FIRST_BET:
        return source, "has operands like those seen", "the values seen so far", "others"
    return source, "takes a path that has run", "the paths seen so far", "a new one"


def describe_kernel(native: Native, reason: str = "") -> None:
    trace, code = native.trace, native.code
    nodes = tuple(node.id for node in trace.nodes if node.kind != "library")
    digest = zlib.crc32(native.module.functions.encode()) & 0xFFFFFF
    name = f"{trace.function.rpartition('.')[2].strip('<>')}_{digest:06x}"
    reason = reason or _QUICK * native.is_quick
    trace.add_kernel(
        KernelRecord(name, nodes, True, trace.graph_source, code.seconds, code.cached, reason)
    )


def describe_refusal(trace: Trace, profile: Profile) -> None:
    trace.code(_code_record(profile))
    text = f"`{profile.code.co_name}` runs as plain Python: {profile.obstacle}"
    trace.note("plain", text, trace.file, trace.line, [each.line for each in profile.instructions])
    trace.finish(seconds=0.0, guard_source="", entry=False)
