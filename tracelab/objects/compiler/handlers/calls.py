"""Calls: inlined, native, straight to a function in C, or through CPython."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType
from typing import Any, NamedTuple

from tracelab.cpython import instructions as ins
from tracelab.cpython import layouts as at
from tracelab.objects.compiler import boxing
from tracelab.objects.compiler.boxing import pointer
from tracelab.objects.compiler.builder import Builder, Reach, handles
from tracelab.objects.compiler.handlers import functions
from tracelab.objects.compiler.handlers.containers import is_among, reach_of, size_of
from tracelab.objects.compiler.handlers.functions import Request
from tracelab.objects.compiler.values import Const, Content, Value, is_unbound
from tracelab.objects.model import polyfills, protocols
from tracelab.objects.model.profiles import MOST_CASES, Profile
from tracelab.objects.model.protocols import CACHE_WRAPPER, Redirect
from tracelab.objects.model.virtuals import Kind

Rule = Callable[..., Value | None]
# By the id of a builtin. A rule takes the builder and the arguments, and gives None to decline.
RULES: dict[int, Rule] = {}

_NO_ARGUMENTS, _ONE_ARGUMENT, _ARRAY, _ARRAY_AND_NAMES = 4, 8, 0x80, 0x82
_CONVENTION = 0x28F
_PURE = (
    *(abs, round, pow, divmod, int, float, str, bool, chr, ord, bin, hex, oct, repr, hash, format),
    *(min, max, sum, len, list, tuple, set, frozenset, dict, sorted, any, all, reversed, bytes),
    *[each for each in vars(math).values() if callable(each)],
)
_PURE_IDS = frozenset(map(id, _PURE))
_PURE_MODULES = "_heapq", "_bisect"
# They look at no item, and drop none.
_QUIET_METHODS = {
    "list": {"insert", "reverse", "copy"},
    "deque": {"pop", "popleft", "rotate"},
    "dict": {"keys", "values", "items"},
}


class _Case(NamedTuple):
    test: Callable[[], str]
    act: Callable[[], None]


def operand_count(b: Builder) -> int:
    """Of the call that is being compiled."""
    op = b.frame.instruction.ops[-1]
    assert isinstance(op, ins.Call | ins.CallUnpacked)
    return protocols.call_operands(op)


@handles(ins.Call)
def call_function(b: Builder, op: ins.Call) -> None:
    pops, keywords = operand_count(b), op.keywords
    operands = b.stack[-pops:]
    if keywords is None:
        names = operands.pop()
        if not isinstance(names, Const):
            names = _expected_names(b, names)
        keywords = names.value
    callee, *arguments = [each for each in operands[:2] if not is_unbound(each)] + operands[2:]
    call(b, callee, Request(arguments, keywords, pops))


def _expected_names(b: Builder, names: Value) -> Const:
    """A frame was taken over between the tuple of names and its call."""
    ops = b.frame.profile.instructions[b.frame.index - 1].ops
    if not (ops and isinstance(ops[-1], ins.Push)):
        b.trap()
    return Const(ops[-1].value)


@handles(ins.CallUnpacked)
def call_unpacked(b: Builder, op: ins.CallUnpacked) -> None:
    w, pops = b.w, operand_count(b)
    operands = [each for each in b.stack[-pops:] if not is_unbound(each)]
    callee, sequence, *mapping = operands
    items, lengths = b.items(sequence), list(b.site.lengths)
    if items is None and b.may_bet and len(lengths) == 1:
        cls = b.class_of(sequence)
        if cls is list or cls is tuple:
            b.guard(w.compare("eq", size_of(b, sequence), lengths[0]))
            address = pointer(b, sequence)
            start = (
                w.load(address, at.LIST_ITEMS) if cls is list else w.add(address, at.TUPLE_ITEMS)
            )
            items = [b.borrow(w.load(start, 8 * offset)) for offset in range(lengths[0])]
    if mapping and b.class_of(mapping[0]) is not dict:
        b.trap()
    if items is not None and not (mapping and (b.site.has_keywords or not b.may_bet)):
        if mapping:
            b.guard(w.compare("eq", size_of(b, mapping[0]), 0))
        call(b, callee, Request(list(items), (), pops))
        return
    if b.known(sequence) is not tuple:
        sequence = b.result(boxing.call_api(b, "PySequence_Tuple", [sequence], Reach.OPEN))
    values, extra = [callee, sequence, *mapping], [0] * (not mapping)
    b.did("call with `*` or `**`", is_native=False)
    b.finish(pops, b.result(boxing.call_api(b, "PyObject_Call", values, Reach.OPEN, *extra)))


def call(b: Builder, callee: Value, request: Request) -> None:
    callee = b.now(callee)
    if content := b.content(callee, Kind.METHOD):
        function, owner = content.fields
        request = request._replace(arguments=[owner, *request.arguments], is_bound=True)
        if isinstance(function, Const):
            _call_constant(b, function.value, request)
        else:  # Paths with different methods have met since it was looked up.
            _call_method(b, callee, function, request)
    elif content := b.content(callee, Kind.FUNCTION):
        profile = b.plan.profiles.called(
            content.info[0], content.info[1], b.frame.profile, b.frame.index
        )
        functions.call(b, callee, profile, request)
    elif isinstance(callee, Const):
        _call_constant(b, callee.value, request)
    else:
        _call_unknown(b, callee, request)


def redirect(
    b: Builder, to: Redirect, operands: Sequence[Value], keywords: tuple[str, ...], pops: int
) -> None:
    ordered = [operands[position] for position in to.order] if to.order else operands
    arguments = [*map(Const, to.constants), *ordered]
    _call_constant(b, to.function, Request(arguments, keywords if to.keeps_keywords else (), pops))


def _choose(b: Builder, cases: list[_Case], otherwise: Callable[[], None]) -> None:
    """Among the callees that the site has seen. It has None for those that are not compiled."""
    callees = b.site.callees
    if not cases or len(callees) > MOST_CASES or b.site.is_generic:
        otherwise()
        return
    if len(cases) > 1 or callees.has(None):
        b.fork(cases[0].test(), lambda: _choose(b, cases[1:], otherwise))
    else:
        b.guard(cases[0].test())
    cases[0].act()


def _function_cases(b: Builder, function: Value, request: Request) -> list[_Case]:
    """For an object that is known for a function."""

    def case(profile: Profile) -> _Case:
        def test() -> str:
            pairs = (at.FUNCTION_CODE, profile.code), (at.FUNCTION_GLOBALS, profile.globals)
            address, w = pointer(b, function), b.w
            tests = [w.compare("eq", w.load(address, o), w.constant(part)) for o, part in pairs]
            return w.both(*tests)

        return _Case(test, lambda: functions.call(b, function, profile, request))

    return [case(each) for each in b.site.callees.values() if type(each) is Profile]


def _call_method(b: Builder, method: Value, function: Value, bound: Request) -> None:
    def otherwise() -> None:
        functions.call_opaque(b, method, bound._replace(arguments=bound.arguments[1:]))

    cases = [] if b.site.is_generic else _function_cases(b, function, bound)
    if cases and len(cases) == len(b.site.callees):
        b.guard(b.has_class(function, FunctionType))
    elif cases:
        b.fork(b.has_class(function, FunctionType), otherwise)
    _choose(b, cases, otherwise)


def _call_unknown(b: Builder, callee: Value, request: Request) -> None:
    w, cls, seen = b.w, b.class_of(callee), list(b.site.callees.values())
    cases = []

    def constant_case(value: Any) -> _Case:
        return _Case(
            lambda: w.compare("eq", pointer(b, callee), w.constant(value)),
            lambda: _call_constant(b, value, request),
        )

    def method_case(descriptor: Any) -> _Case:
        def act() -> None:
            owner = b.borrow(w.load(pointer(b, callee), at.BUILTIN_SELF))
            bound = request._replace(arguments=[owner, *request.arguments], is_bound=True)
            _call_constant(b, descriptor, bound)

        definition = w.address(at.word(id(descriptor) + at.DESCRIPTOR_DEFINITION))
        return _Case(
            lambda: w.compare("eq", w.load(pointer(b, callee), at.BUILTIN_DEFINITION), definition),
            act,
        )

    def otherwise() -> None:
        functions.call_opaque(b, callee, request)

    if cls is FunctionType:
        cases = _function_cases(b, callee, request)
    elif cls is MethodType:
        address = pointer(b, callee)
        function, owner = (
            b.borrow(w.load(address, o)) for o in (at.METHOD_FUNCTION, at.METHOD_SELF)
        )
        _call_method(b, callee, function, request._replace(arguments=[owner, *request.arguments]))
        return
    elif cls is CACHE_WRAPPER and b.site.callees.has(CACHE_WRAPPER):
        address = pointer(b, callee)
        kind = w.compare(
            "eq", w.load(address, at.CACHE_KIND), w.address(protocols.unbounded_kind())
        )
        is_plain = w.both(kind, w.compare("eq", w.load(address, at.CACHE_TYPED, "i32"), 0, "i32"))
        cases = [_Case(lambda: is_plain, lambda: _call_cached(b, callee, request))]
    elif cls is not None:
        cases = [constant_case(each) for each in seen if type(each) is cls]
        if cls is BuiltinFunctionType:
            cases += [method_case(each) for each in seen if type(each) is MethodDescriptorType]
        if not cases and type(found := b.find(cls, "__call__")) is FunctionType:
            _call_constant(b, found, request._replace(arguments=[callee, *request.arguments]))
            return
    _choose(b, cases, otherwise)


def _call_cached(b: Builder, wrapper: Value, request: Request) -> None:
    arguments = request.arguments
    is_key = protocols.cache_key_is_argument([b.class_of(each) for each in arguments])
    if is_key is None or request.keywords:
        functions.call_opaque(b, wrapper, request)
        return
    key = arguments[0] if is_key else Const(None)
    redirect(b, Redirect(polyfills.call_cached), [wrapper, key, *arguments], (), request.pops)


def _call_constant(b: Builder, callee: Any, request: Request) -> None:
    callee = b.plan.profiles.unwrap(callee)
    arguments, keywords, cls = request.arguments, request.keywords, type(callee)
    if callee is polyfills.invoke:
        function, first, rest, names = arguments
        items = b.items(rest)
        if items is not None and isinstance(names, Const):
            call(b, function, Request([first, *items], names.value, request.pops))
            return
    if cls is FunctionType and id(callee) not in RULES:
        place = b.frame.profile, b.frame.index
        profile = b.plan.profiles.called(callee.__code__, callee.__globals__, *place)
        functions.call(b, Const(callee), profile, request)
        return
    if cls is CACHE_WRAPPER and protocols.is_unbounded(callee):
        _call_cached(b, Const(callee), request)
        return
    if cls is BuiltinFunctionType and (descriptor := protocols.descriptor_of(callee)):
        arguments = [Const(callee.__self__), *arguments]
        _call_constant(b, descriptor, request._replace(arguments=arguments, is_bound=True))
        return
    if cls is MethodType and type(callee.__func__) is FunctionType:
        arguments = [Const(callee.__self__), *arguments]
        _call_constant(b, callee.__func__, request._replace(arguments=arguments))
        return
    if cls is MethodDescriptorType and not request.is_bound:
        owner = b.class_of(arguments[0]) if len(arguments) > len(keywords) else None
        if owner is None or not is_among(callee.__objclass__, owner.__mro__):
            functions.call_opaque(b, Const(callee), request)
            return
    if not issubclass(cls, type) or (b.is_stable(callee) and b.is_stable(cls)):
        to = protocols.called(
            callee, lambda at: b.class_of(arguments[at]), len(arguments), keywords, b.find
        )
        if to is not None:
            redirect(b, to, arguments, keywords, request.pops)
            return
    rule = RULES.get(id(callee))
    applies = not keywords and (b.may_bet or callee is super)
    if rule and applies and _takes(rule, len(arguments)) and (result := rule(b, *arguments)):
        b.did(f"`{callee.__qualname__}`")
        b.finish(request.pops, result)
    else:
        _call_c(b, callee, request)


def _takes(rule: Rule, count: int) -> bool:
    most = rule.__code__.co_argcount - 1
    is_open = bool(rule.__code__.co_flags & 4)
    return most - len(rule.__defaults__ or ()) <= count and (count <= most or is_open)


def _reach(b: Builder, callee: Any, request: Request) -> Reach:
    arguments = request.arguments
    if type(callee) is MethodDescriptorType:
        owner = callee.__objclass__
        if owner.__module__ == "_random":
            owner, is_quiet = int, callee.__name__ == "random"
        else:
            is_quiet = callee.__name__ in _QUIET_METHODS.get(owner.__name__, ())
            is_quiet &= reach_of([owner]) is Reach.NEAR
        if is_quiet and all(b.class_of(v, may_fork=False) is int for v in arguments[1:2]):
            return Reach.QUIET
        return reach_of([owner, *[b.class_of(each, may_fork=False) for each in arguments[1:]]])
    if id(callee) in _PURE_IDS or (
        type(callee) is BuiltinFunctionType and callee.__module__ in _PURE_MODULES
    ):
        return reach_of([b.class_of(each, may_fork=False) for each in arguments])
    return Reach.OPEN


def _call_c(b: Builder, callee: Any, request: Request) -> None:
    b.did(f"call `{getattr(callee, '__qualname__', type(callee).__name__)}`", is_native=False)
    b.finish(request.pops, call_directly(b, callee, request, _reach(b, callee, request)))


def call_directly(b: Builder, callee: Any, request: Request, reach: Reach) -> Value:
    """Past CPython's dispatch, where the function's convention allows."""
    w, arguments, keywords = b.w, request.arguments, request.keywords
    addresses = boxing.pointers(b, arguments)
    definition, given = 0, addresses
    if type(callee) is MethodDescriptorType:
        definition = at.word(id(callee) + at.DESCRIPTOR_DEFINITION)
    elif type(callee) is BuiltinFunctionType and at.word(id(callee) + at.BUILTIN_SELF):
        definition = at.word(id(callee) + at.BUILTIN_DEFINITION)
        given = [w.constant(callee.__self__), *addresses]
    convention = definition and at.half(definition + at.DEFINITION_FLAGS) & _CONVENTION
    names, count = w.constant(keywords) if keywords else 0, len(given) - 1 - len(keywords)
    passed: list[Any] = []
    if convention == _ARRAY_AND_NAMES:
        passed = [given[0], boxing.array(w, given[1:]), count, names]
    elif convention == _ARRAY and not keywords:
        passed = [given[0], boxing.array(w, given[1:]), count]
    elif not keywords and (convention, count) in ((_NO_ARGUMENTS, 0), (_ONE_ARGUMENT, 1)):
        passed = [*given, 0][:2]
    with b.outside(reach, *arguments):
        if passed:
            w.kept.append(callee)
            target = w.pointer(w.address(at.word(definition + at.DEFINITION_FUNCTION)))
            result = w.op(f"call i64 {target}({', '.join(f'i64 {each}' for each in passed)})")
        else:
            result = boxing.vector_call(b, w.constant(callee), addresses, names, len(keywords))
    is_known = is_among(callee, (int, float, str, list, tuple, set, dict)) and reach is Reach.QUIET
    return b.result(result, callee if is_known else None)


def expected_class(b: Builder, value: Value) -> Value:
    """The content of `__class__`, as the interpreter saw it."""
    seen = [each for each in b.site.callees.values() if issubclass(type(each), type)]
    seen = [each for each in seen if each is not super]
    if isinstance(value, Const) or len(seen) != 1 or b.site.is_generic:
        return value
    b.guard(b.w.compare("eq", pointer(b, value), b.w.constant(seen[0])))
    return Const(seen[0])


@handles(ins.MakeFunction)
def make_function(b: Builder, op: ins.MakeFunction) -> None:
    *parts, code = b.stack[-len(op.parts) - 1 :]
    if not isinstance(code, Const):
        b.trap()
    info = code.value, b.frame.profile.globals, op.parts
    b.finish(len(parts) + 1, b.virtual(Kind.FUNCTION, parts, info))


@handles(ins.SetFunctionPart)
def set_function_part(b: Builder, op: ins.SetFunctionPart) -> None:
    part, function = b.stack[-2:]
    if not (content := b.content(function, Kind.FUNCTION)):
        b.trap()
    code, globals, names = content.info
    b.state.heap[function] = Content((code, globals, (*names, op.part)), (*content.fields, part))
    b.finish(2, function)
