"""The interpreter's calls. It goes into the same functions as the compiler will."""

from __future__ import annotations

from collections.abc import Sequence
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from tracelab.cpython import instructions as ins
from tracelab.cpython.instructions import NULL
from tracelab.objects.compiler.units import DECLINED
from tracelab.objects.model import polyfills, protocols
from tracelab.objects.model.activations import MOST_NESTED, Activation, Generator, generators_in
from tracelab.objects.model.profiles import Profile, Site, reads_its_caller, tag_of
from tracelab.objects.model.protocols import CACHE_WRAPPER, Redirect, lookup
from tracelab.runtime.objects.interpreter import Interpreter, delegate, handles

_MOST_LENGTHS = 2


@handles(ins.Call)
def call_function(it: Interpreter, frame: Activation, site: Site, op: ins.Call) -> bool:
    it.observe(frame, site, pops := protocols.call_operands(op))
    operands = frame.stack[-pops:]
    keywords = operands.pop() if op.keywords is None else op.keywords
    callee, *arguments = [each for each in operands[:2] if each is not NULL] + operands[2:]
    del operands
    if callee is super and not arguments:
        if (slot := frame.profile.class_slot) is not None:
            site.seen(0).note(tag_of(frame.slots[0]))
            site.callees.note(getattr(frame.slots[slot], "cell_contents", None))
        return delegate(it, frame, site, op)
    _note(it, site, callee)
    return call(it, callee, arguments, keywords, pops)


@handles(ins.CallUnpacked)
def call_unpacked(it: Interpreter, frame: Activation, site: Site, op: ins.CallUnpacked) -> bool:
    it.observe(frame, site, pops := protocols.call_operands(op))
    callee, sequence, *mapping = [each for each in it.operands(frame, pops) if each is not NULL]
    if type(sequence) not in (tuple, list) or (mapping and type(mapping[0]) is not dict):
        site.is_left |= type(sequence) not in _ITERABLE
        site.has_keywords = True
        return delegate(it, frame, site, op)
    named = mapping[0] if mapping else {}
    if not all(type(name) is str for name in named):
        return delegate(it, frame, site, op)
    if len(site.lengths) < _MOST_LENGTHS:
        site.lengths.add(len(sequence))
    site.has_keywords |= bool(named)
    _note(it, site, callee)
    return call(it, callee, [*sequence, *named.values()], tuple(named), pops)


_ITERABLE: tuple[type, ...] = (
    *(tuple, list, str, set, range, map, zip, type(each for each in "")),
    *(dict, type({}.keys()), type({}.values()), type({}.items())),
)


def _note(it: Interpreter, site: Site, callee: Any) -> None:
    """What compiled code can recognise the callee by, without keeping the user's data alive."""
    frame, cls = it.frames[-1], type(callee)
    known: object = None
    if cls is MethodType and type(callee.__func__) is FunctionType:
        callee, cls = callee.__func__, FunctionType
    if cls is FunctionType:
        known = it.tier.profiles.called(
            callee.__code__, callee.__globals__, frame.profile, frame.index
        )
    elif cls is BuiltinFunctionType:
        is_function = callee.__self__ is None or type(callee.__self__) is ModuleType
        known = callee if is_function else protocols.descriptor_of(callee)
    elif cls is CACHE_WRAPPER:
        known = CACHE_WRAPPER if protocols.is_unbounded(callee) else None
    elif issubclass(cls, type) or it.tier.profiles.unwrap(callee) is not callee:
        known = callee
    site.callees.note(known)


def redirect(
    it: Interpreter, to: Redirect, operands: Sequence[Any], keywords: tuple[str, ...], pops: int
) -> bool:
    ordered = [operands[position] for position in to.order] if to.order else operands
    keywords = keywords if to.keeps_keywords else ()
    if not call(it, to.function, [*to.constants, *ordered], keywords, pops):
        it.complete(it.frames[-1])
    return True


def call(
    it: Interpreter, callee: Any, arguments: list[Any], keywords: tuple[str, ...], pops: int
) -> bool:
    """It empties `arguments`. True if it has entered a frame."""
    callee = it.tier.profiles.unwrap(it.real(callee))
    frame, cls = it.frames[-1], type(callee)
    site = frame.profile.sites[frame.index]
    if callee is polyfills.invoke:
        function, first, rest, keywords = arguments
        return call(it, function, [first, *rest], keywords, pops)
    if cls is MethodType:
        arguments.insert(0, callee.__self__)
        return call(it, callee.__func__, arguments, keywords, pops)
    if cls is FunctionType:
        place = frame.profile, frame.index
        profile = it.tier.profiles.called(callee.__code__, callee.__globals__, *place)
        if profile is not None and not profile.obstacle:
            entered = _call_python(it, callee, profile, arguments, keywords, pops)
            if entered is not None:
                return entered
        site.is_left |= reads_its_caller(callee)
    elif (to := _redirection(callee, arguments, keywords)) is not None:
        return redirect(it, to[0], to[1], keywords, pops)
    given: dict[int, Any] = {}
    for each in arguments:
        if id(each) not in given:
            given[id(each)] = it.real(each)
    arguments[:] = [given[id(each)] for each in arguments]
    del given
    count = len(arguments) - len(keywords)
    named = dict(zip(keywords, arguments[count:], strict=True))
    result = it.outside(callee, *arguments[:count], **named)
    site.results.note(tag_of(result) if protocols.is_atom(type(result)) else object)
    arguments.clear()
    named.clear()
    it.finish(pops, result)
    return False


def _redirection(
    callee: Any, arguments: list[Any], keywords: tuple[str, ...]
) -> tuple[Redirect, list[Any]] | None:
    cls = type(callee)
    if cls is CACHE_WRAPPER and protocols.is_unbounded(callee) and not keywords:
        is_key = protocols.cache_key_is_argument([type(each) for each in arguments])
        key = arguments[0] if is_key else None
        return (
            None if is_key is None else (Redirect(polyfills.call_cached), [callee, key, *arguments])
        )
    if cls is BuiltinFunctionType and (descriptor := protocols.descriptor_of(callee)):
        callee, arguments = descriptor, [callee.__self__, *arguments]
    elif type(method := lookup(cls, "__call__")) is FunctionType:
        return Redirect(method, keeps_keywords=True), [callee, *arguments]
    to = protocols.called(callee, lambda at: type(arguments[at]), len(arguments), keywords, lookup)
    return to and (to, arguments)


def parameters(
    function: FunctionType, arguments: Sequence[Any], keywords: tuple[str, ...]
) -> list[Any] | None:
    defaults, named = function.__defaults__ or (), function.__kwdefaults__ or {}
    plan = protocols.bind(function.__code__, len(arguments), keywords, len(defaults))
    if plan is None or any(how == "keyword default" and key not in named for how, key in plan):
        return None
    sources: dict[str, Any] = {"argument": arguments, "default": defaults, "keyword default": named}
    return [
        {}
        if how == "no keywords"
        else tuple(arguments[key])
        if how == "rest"
        else sources[how][key]
        for how, key in plan
    ]


def _call_python(
    it: Interpreter,
    function: FunctionType,
    profile: Profile,
    arguments: list[Any],
    keywords: tuple[str, ...],
    pops: int,
) -> bool | None:
    """None where CPython has to make the call."""
    frames = it.frames
    site = frames[-1].profile.sites[frames[-1].index]
    generators = [each for each in arguments if type(each) is Generator]
    if not profile.is_recursive:
        profile.is_recursive = any(frame.profile is profile for frame in frames)
    if profile.is_generator:
        inner = [each.frame for each in generators if each.frame is not None]
        nested = len(inner) + sum(1 for _ in generators_in(inner))
        site.escapes |= nested >= MOST_NESTED or any(each.profile is profile for each in frames)
    if (profile.is_generator and site.escapes) or not (it.has_room or profile.is_hidden):
        return None
    values = parameters(function, arguments, keywords)
    rest = [each for value in values or () if generators and type(value) is tuple for each in value]
    if any(type(each) is Generator for each in rest):
        real = {id(each): it.real(each) for each in {id(g): g for g in generators}.values()}
        arguments[:] = [real.get(id(each), each) for each in arguments]
        values = parameters(function, arguments, keywords)
    if values is None:
        return None
    for seen, value in zip(profile.parameters, values, strict=True):
        seen.note(tag_of(value))
    if not (generators or profile.is_hidden or profile.is_generator):
        result = it.tier.call_natively(it, function, profile, values)
        if result is not DECLINED:
            arguments.clear()
            values.clear()
            it.finish(pops, result)
            return False
    del frames[-1].stack[len(frames[-1].stack) - pops :]
    it.push_frame(function, profile, values)
    return True
