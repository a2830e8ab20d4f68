"""Calls of functions that are written in Python."""

from __future__ import annotations

from typing import NamedTuple

from tracelab.cpython import layouts as at
from tracelab.objects.compiler import boxing
from tracelab.objects.compiler.boxing import pointer
from tracelab.objects.compiler.builder import Builder, Reach
from tracelab.objects.compiler.handlers.containers import new_dict
from tracelab.objects.compiler.values import (
    UNBOUND,
    Const,
    Frame,
    Mixed,
    Ref,
    Value,
    Virtual,
    Wide,
    is_small,
)
from tracelab.objects.compiler.writer import RESULT
from tracelab.objects.model import polyfills, protocols
from tracelab.objects.model.activations import MOST_NESTED
from tracelab.objects.model.profiles import Profile, tag_of
from tracelab.objects.model.virtuals import Kind
from tracelab.objects.model.watches import FunctionWatch
from tracelab.objects.routines import control, tables

# In instructions that have run.
_SMALL, _SMALL_WITH_LOOPS, _WORTH_FOR_VIRTUALS = 70, 45, 250
_DEEPEST = 16
_COMPREHENSIONS = "<listcomp>", "<setcomp>", "<dictcomp>"
_KINDS = {"i": "i64", "f": "double", "o": "i64"}


class Request(NamedTuple):
    arguments: list[Value]
    keywords: tuple[str, ...]  # The names of the last ones.
    pops: int
    is_bound: bool = False  # The first is known to suit a method in C.


def call_opaque(b: Builder, callee: Value, request: Request) -> None:
    arguments, keywords, w = request.arguments, request.keywords, b.w
    address, *addresses = boxing.pointers(b, [callee, *arguments])
    with b.outside(Reach.OPEN, callee, *arguments):
        names = w.constant(keywords) if keywords else 0
        result = boxing.vector_call(b, address, addresses, names, len(keywords))
        if isinstance(callee, Const) and any(callee.value is each for each in polyfills.OPAQUE):
            w.call(control.drop_traceback_entry, result)
    name = getattr(callee.value, "__qualname__", "") if isinstance(callee, Const) else ""
    b.did(f"call `{name}`" if name else "a call", is_native=False)
    b.finish(request.pops, b.result(result))


def call(b: Builder, function: Value, profile: Profile | None, request: Request) -> None:
    """The function is known to have the profile's code, if it is a constant for as long as that
    can be assumed.
    """
    if profile is not None and profile.is_generator and _nests_too_deep(b, profile, request):
        b.site.escapes = True
    if (
        profile is None
        or profile.obstacle
        or (profile.is_generator and b.site.escapes)
        or (values := _parameters(b, function, profile, request)) is None
    ):
        call_opaque(b, function, request)
    elif _inlines(b, function, profile, values):
        cells = cells_of(b, function, profile)
        slots = [*values, *[UNBOUND] * (len(profile.slots) - len(values) - len(cells)), *cells]
        if not profile.is_hidden:
            b.did(f"`{profile.code.co_name}` is inlined")
        b.pop(request.pops)
        b.state.frames.append(Frame(profile, 0, [], [*map(b.now, slots)]))
        b.jump(0)
    else:
        _call_natively(b, function, profile, values, request.pops)


def _nests_too_deep(b: Builder, profile: Profile, request: Request) -> bool:
    held = b.state.reachable(map(b.now, request.arguments))
    count = sum(isinstance(each, Virtual) and each.kind is Kind.GENERATOR for each in held)
    return count >= MOST_NESTED or any(frame.profile is profile for frame in b.state.frames)


def _parameters(
    b: Builder, function: Value, profile: Profile, request: Request
) -> list[Value] | None:
    w, code, arguments = b.w, profile.code, request.arguments
    defaults: list[Value] | None = None  # None where they are read at run time.
    if isinstance(function, Const):
        if not (profile.is_hidden or b.assume(FunctionWatch(function.value))):
            return None
        defaults = [*map(Const, function.value.__defaults__ or ())]
    elif content := b.content(function, Kind.FUNCTION):
        parts = dict(zip(content.info[2], content.fields, strict=True))
        known = b.items(parts.get("__defaults__", Const(())))
        if known is None:
            return None
        defaults = list(known)
    count = code.co_argcount if defaults is None else len(defaults)
    plan = protocols.bind(code, len(arguments), request.keywords, count)
    if plan is None:
        return None
    if any("default" in source for source, _ in plan) and b.site.is_generic:
        return None
    if any(source == "keyword default" for source, _ in plan) and not profile.is_hidden:
        pointer(b, function)
    values = []
    for source, detail in plan:
        if source == "argument":
            values.append(arguments[detail])
        elif source == "rest":
            values.append(b.virtual(Kind.TUPLE, arguments[detail.start : detail.stop]))
        elif source == "no keywords":
            b.secure(*values)
            values.append(new_dict(b))
        elif source == "default" and defaults is not None:
            values.append(defaults[detail])
        elif profile.is_hidden and isinstance(function, Const):
            values.append(Const(function.value.__kwdefaults__[detail]))
        else:
            offset = at.FUNCTION_DEFAULTS if source == "default" else at.FUNCTION_KEYWORD_DEFAULTS
            b.guard(w.compare("ne", table := w.load(pointer(b, function), offset), 0))
            if source == "default":
                b.guard(w.compare("sge", index := w.add(w.load(table, at.SIZE), detail), 0))
                place = w.item(w.add(table, at.TUPLE_ITEMS), index)
            else:
                place = w.call(tables.find_value, table, w.constant(detail))
                b.guard(w.compare("sgt", place, 0))
            values.append(b.borrow(w.load(place)))
    return values


def cells_of(b: Builder, function: Value, profile: Profile) -> list[Value]:
    count, function = len(profile.program.free), b.now(function)
    if not count:
        return []
    if isinstance(function, Const):
        return [*map(Const, function.value.__closure__)]
    if content := b.content(function, Kind.FUNCTION):
        closure = content.fields[content.info[2].index("__closure__")]
        if (items := b.items(closure)) is not None:
            return list(items)
        address = pointer(b, closure)
    else:
        address = b.w.load(pointer(b, function), at.FUNCTION_CLOSURE)
    return [b.borrow(b.w.load(address, at.TUPLE_ITEMS + 8 * offset)) for offset in range(count)]


def _inlines(b: Builder, function: Value, profile: Profile, values: list[Value]) -> bool:
    frames, plan = b.state.frames, b.plan
    if profile.is_hidden or profile.is_generator or profile.code.co_name in _COMPREHENSIONS:
        return True
    key = tuple((frame.profile, frame.index) for frame in frames), profile
    if key not in plan.inlined:
        size = sum(site.count > 0 for site in profile.sites)
        given = b.state.reachable(map(b.now, [function, *values]))
        most = _SMALL_WITH_LOOPS if profile.program.flow.loops else _SMALL
        if any(isinstance(each, Virtual) and each.kind is not Kind.CHARACTER for each in given):
            most = _WORTH_FOR_VIRTUALS
        is_recursive = profile.is_recursive or any(each.profile is profile for each in frames)
        # One level of a small recursion spares its simplest cases the call.
        is_recursive &= not (
            len(frames) == 1 and frames[0].profile is profile and size <= _SMALL_WITH_LOOPS
        )
        inlines = size <= min(most, plan.inlining) and len(frames) < _DEEPEST and not is_recursive
        plan.inlined[key] = inlines
        plan.inlining -= size * inlines
    return plan.inlined[key]


def signature_of(profile: Profile) -> str:
    """A letter for each parameter: an unboxed int, an unboxed float, or an object."""
    return "".join(
        "o" if len(seen) != 1 else "i" if seen.has(int) else "f" if seen.has(float) else "o"
        for seen in profile.parameters
    )


def _suits(b: Builder, value: Value, letter: str) -> bool:
    value, cls = b.now(value), b.known(value)
    if letter == "o" or isinstance(value, Wide):
        return False
    if isinstance(value, Const):
        return is_small(value.value) if letter == "i" else tag_of(value.value) is float
    return cls in (None, int if letter == "i" else float) and not b.site.is_generic


def _call_natively(
    b: Builder, function: Value, profile: Profile, values: list[Value], pops: int
) -> None:
    w = b.w
    pairs = zip(values, signature_of(profile), strict=True)
    signature = "".join(letter if _suits(b, value, letter) else "o" for value, letter in pairs)
    convert = {"i": boxing.as_int, "f": boxing.as_float, "o": pointer}
    passed = list(zip(signature, values, strict=True))
    passed.insert(0, ("o", function) if profile.program.free else ("i", Const(0)))
    for letter, value in passed:
        if letter != "o":
            number = convert[letter](b, value)
            if letter == "f" and isinstance(b.now(value), Ref | Mixed):
                b.guard(w.op(f"fcmp ord double {number}, 0.0"))
    b.secure(*[value for letter, value in passed if letter == "o"])
    given = [f"{_KINDS[letter]} {convert[letter](b, value)}" for letter, value in passed]
    b.changed()
    b.callees[profile, signature] = None
    target = w.pointer(w.load(w.address(b.plan.slot_of(profile, signature))))
    pair = w.op(f"call {RESULT} {target}(i64 %context, i64 {b.depth()}, {', '.join(given)})")
    b.forget()
    tag, bits = (w.op(f"extractvalue {RESULT} {pair}, {half}") for half in (0, 1))
    b.check(w.compare("ne", tag, 0))
    b.state.holds[result := Mixed(tag, bits)] = True
    b.state.exit = None
    b.did(f"native call of `{profile.code.co_name}`")
    b.finish(pops, result)
