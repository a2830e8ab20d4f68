"""Compiles a function, or the rest of some running frames, into the text of one LLVM module."""

from __future__ import annotations

import contextlib
import heapq
import itertools
from collections.abc import Hashable
from dataclasses import dataclass

from tracelab.cpython import layouts as at
from tracelab.objects.compiler import boxing, handlers, joins
from tracelab.objects.compiler.builder import (
    HANDLERS,
    STALE,
    TOO_DEEP,
    UNSEEN,
    Builder,
    Edge,
    Left,
    Plan,
    Step,
)
from tracelab.objects.compiler.exits import SETTLED_CLASSES, Entry
from tracelab.objects.compiler.values import (
    UNBOUND,
    WIDE,
    Float,
    Frame,
    Int,
    Ref,
    State,
    Value,
    Wide,
)
from tracelab.objects.compiler.writer import METADATA, RESULT, Writer
from tracelab.objects.model.profiles import Profile
from tracelab.objects.routines import control, memory
from tracelab.objects.routines.dsl import HEADING, QUICK_HEADING, linked_text
from tracelab.objects.routines.primitives import pinned

__all__ = ["DECLINED", "Module", "TooLargeError", "compile_frames", "compile_function", "handlers"]

# What a function's entry gives if its arguments do not fit, its watches have to be renewed, or
# the stack is nearly used up.
DECLINED = object()
pinned("declined", DECLINED)

_MOST_STEPS, _MOST_PASSES = 8000, 40
_KINDS: dict[type, str] = {Int: "i64", Ref: "i64", Float: "double", Wide: WIDE}


class TooLargeError(Exception):
    pass


@dataclass
class Module:
    functions: str
    builder: Builder  # That of the last pass.
    addresses: dict[str, int]
    kept: list[object]

    def text(self, *, is_quick: bool) -> str:
        """LLVM does not optimise a quick one, which calls the routines that it would inline."""
        w = self.builder.w
        routines = linked_text(w.routines.values(), w.declarations, inlines=not is_quick)
        heading = QUICK_HEADING if is_quick else HEADING
        return "\n".join([heading, *routines, self.functions, METADATA])


def compile_function(profile: Profile, signature: str, plan: Plan) -> Module:
    """`enter(function, arguments, end of the stack)` calls it from Python."""
    kinds = [{"i": Int, "f": Float, "o": Ref}[letter] for letter in "o" + signature]
    parameters: list[Value] = [kind(f"%p{number}") for number, kind in enumerate(kinds)]
    slots = [*parameters[1:], *[UNBOUND] * (len(profile.slots) - len(signature))]
    return _compile(State([Frame(profile, 0, [], slots)]), parameters, plan, is_call=True)


def compile_frames(entry: Entry, plan: Plan) -> Module:
    """`enter(None, arguments, end of the stack)` empties the list of arguments."""
    return _compile(entry.state, entry.parameters, plan, is_call=False)


def _compile(state: State, parameters: list[Value], plan: Plan, *, is_call: bool) -> Module:
    for _ in range(_MOST_PASSES):
        b = Builder(plan, state.copy())
        w = b.w
        w.jump(first := w.block())
        w.at = first
        if is_call:
            _start_call(b, parameters)
        _run(b)
        if not b.must_repeat:
            return _finish(b, parameters, is_call=is_call)
    raise TooLargeError(f"its types had not settled after {_MOST_PASSES} passes")


def _start_call(b: Builder, parameters: list[Value]) -> None:
    w, frame = b.w, b.frame
    if count := len(frame.profile.program.free):
        closure = w.load("%p0", at.FUNCTION_CLOSURE)
        frame.slots[-count:] = [Ref(w.load(closure, at.TUPLE_ITEMS + 8 * n)) for n in range(count)]
    here = w.op("ptrtoint ptr %words to i64")
    b.guard(w.call(control.has_room, "%context", "%depth", here), TOO_DEEP)
    b.guard(w.call(control.tick, b.record), STALE)
    for value, seen in zip(parameters[1:], frame.profile.parameters, strict=True):
        classes = [cls for cls in SETTLED_CLASSES if seen.has(cls)]
        if isinstance(value, Ref) and len(seen) == len(classes) == 1:
            b.guard(b.has_class(value, classes[0]), UNSEEN)
            b.state.classes[value] = classes[0]


def _run(b: Builder) -> None:
    """Points are taken in the order of the code, so that most paths arrive before they are."""
    points: dict[Hashable, joins.Point] = {}
    waiting: dict[Hashable, list[Edge]] = {}
    queue: list[tuple[list[int], int, Hashable]] = []
    numbers = itertools.count()
    b.edges.append(Edge(b.w.at, b.state))
    while b.edges or queue:
        while b.edges:
            edge = b.edges.pop(0)
            if (key := joins.key_of(edge.state)) in points:
                joins.rejoin(b, key, points[key], edge)
                continue
            if key not in waiting:
                ranks = [f.profile.program.flow.rank[f.index] for f in edge.state.frames]
                heapq.heappush(queue, (ranks, next(numbers), key))
            waiting.setdefault(key, []).append(edge)
        if queue:
            key = heapq.heappop(queue)[2]
            with contextlib.suppress(Left):
                points[key] = joins.merge(b, key, waiting.pop(key))
                while True:
                    _step(b)


def _step(b: Builder) -> None:
    state, frame, region = b.state, b.frame, b.plan.region
    b.op_number, b.has_forked = 0, False
    is_outside = region is not None and state.frames[0].index not in region
    ops = frame.instruction.ops
    if (
        is_outside
        or not b.site.count
        or b.site.is_left
        or any(type(op) not in HANDLERS for op in ops)
    ):
        b.trap()
    if len(b.steps) > _MOST_STEPS:
        raise TooLargeError(f"it came to more than {_MOST_STEPS:,} instructions")
    if ops:
        places = tuple([(each.profile, each.index) for each in state.frames])
        b.steps.append(Step(places, frame.stack[:], frame.slots[:], state.classes.copy(), [], []))
    for b.op_number, op in enumerate(ops):
        HANDLERS[type(op)](b, op)
    b.complete()
    if b.has_forked or b.frame.index in b.frame.profile.targets:
        b.go()


def _finish(b: Builder, parameters: list[Value], *, is_call: bool) -> Module:
    w = b.w
    w.entry.lines[:0] = [
        f"%words = alloca [{b.most_words} x i64]",
        *[f"%word{n} = getelementptr i64, ptr %words, i64 {n}" for n in range(b.most_words)],
    ]
    if b.exits:
        w.at, kinds = b.tail, w.constant(tuple(b.kinds))
        words = w.op("ptrtoint ptr %words to i64")
        w.leave(
            w.call(control.take_exit, "%context", "%depth", b.record, kinds, words, b.cause.name)
        )
    else:
        w.blocks.remove(b.tail)
    typed = [f"{_KINDS[type(value)]} %p{number}" for number, value in enumerate(parameters)]
    head = f"define {RESULT} @body({', '.join(['i64 %context', 'i64 %depth', *typed])})"
    body = f"{head} nounwind noinline {{\n{w.body()}\n}}"
    w.blocks.clear()
    _write_entry(w, b.record, parameters, is_call=is_call)
    entry = f"define i64 @enter(i64 %self, i64 %given, i64 %count) nounwind {{\n{w.body()}\n}}"
    return Module(f"{body}\n{entry}", b, w.addresses, w.kept)


def _write_entry(w: Writer, record: str, parameters: list[Value], *, is_call: bool) -> None:
    w.entry = w.at = w.block()
    declined = w.block()

    def require(condition: str) -> None:
        w.branch(condition, following := w.block(), declined)
        w.at = following

    context, given = w.scratch(control.CONTEXT_WORDS), w.load("%given", 8)
    w.call(control.start_context, context, w.load("%given", 16))
    depth = w.call(control.first_depth, context, "%given", "%count")
    if is_call:
        has_room = w.call(control.has_room, context, w.add(depth, 1), context)
        require(w.both(w.call(control.is_valid, record), has_room))
    items = w.add(given, at.TUPLE_ITEMS - 8) if is_call else w.load(given, at.LIST_ITEMS)
    arguments = []
    for number, value in enumerate(parameters):
        address = w.load("%given") if is_call and not number else w.load(items, 8 * number)
        operand = address
        if isinstance(value, Int):
            require(w.call(memory.mixed_is_int, address))
            require(w.compare("ne", operand := w.call(memory.int_value, address), memory.NOT_INT))
        elif isinstance(value, Float):
            require(w.call(memory.mixed_is_float, address))
            operand = w.load(address, at.FLOAT_VALUE, "double")
            require(w.op(f"fcmp ord double {operand}, 0.0"))
        elif isinstance(value, Wide):
            operand = boxing.unbox_wide(w, address, 0)[0]
        elif not is_call:
            w.call(memory.incref, address)
        arguments.append(f"{_KINDS[type(value)]} {operand}")
    if not is_call:
        w.api("PyList_SetSlice", given, 0, len(parameters), 0, result="i32")
    given_first = [f"i64 {context}", f"i64 {depth}"]
    pair = w.op(f"call {RESULT} @body({', '.join(given_first + arguments)})")
    tag, bits = (w.op(f"extractvalue {RESULT} {pair}, {half}") for half in (0, 1))
    result = w.call(memory.box_if_bound, tag, bits)
    w.call(memory.drop, tag)
    w.do(f"ret i64 {result}")
    w.at = declined
    w.call(memory.incref, w.constant(DECLINED))
    w.do(f"ret i64 {w.constant(DECLINED)}")
