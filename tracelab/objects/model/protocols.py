"""Which function of the user's an operation leads to, judging by the classes of its operands."""

from __future__ import annotations

import collections
import enum
import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    NoneType,
    WrapperDescriptorType,
)
from typing import Any, NamedTuple

from tracelab.cpython import instructions as ins
from tracelab.cpython import layouts as at
from tracelab.objects.model import polyfills
from tracelab.objects.model.activations import Generator

ABSENT: Any = object()
CACHE_WRAPPER: type = type(functools.cache(len))
# Their methods and their end run no code of the user's.
ATOMS = frozenset[type]({int, float, bool, str, bytes, NoneType, complex, range, bytearray})

_ORDER_OF, _NAMESPACE_OF = vars(type)["__mro__"].__get__, vars(type)["__dict__"].__get__
_CONSTRUCT = vars(type)["__call__"]
_IS_IMMUTABLE, _IS_ABSTRACT = 1 << 8, 1 << 20
_FIELD = type(vars(collections.namedtuple("Pair", "a b"))["a"])
_GENERIC = {object, list, dict, set, frozenset, tuple, collections.deque, collections.defaultdict}
_GENERIC |= ATOMS
_ARITHMETIC = (
    *("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"),
    *("and", "or", "xor", "lshift", "rshift"),
)
BINARY = {getattr(operator, f"__{name}__"): name for name in _ARITHMETIC}
IN_PLACE = {getattr(operator, f"__i{name}__"): name for name in _ARITHMETIC}
COMPARISONS = {getattr(operator, name): name for name in ("lt", "le", "eq", "ne", "gt", "ge")}
_DIRECT = {
    operator.neg: "__neg__",
    operator.pos: "__pos__",
    operator.invert: "__invert__",
    operator.getitem: "__getitem__",
}
_CONSUMERS: dict[Any, tuple[Any, int]] = {  # With the most arguments that each takes.
    all: (polyfills.all_of, 1),
    any: (polyfills.any_of, 1),
    next: (polyfills.next_of, 2),
    sum: (polyfills.sum_of, 2),
    list: (polyfills.list_of, 1),
    tuple: (polyfills.tuple_of, 1),
    set: (polyfills.set_of, 1),
    sorted: (polyfills.sorted_of, 1),
}
_CONSUMERS_BY_ID = {id(key): row for key, row in _CONSUMERS.items()}
_DESCRIPTOR_METHODS = "__get__", "__set__", "__delete__"
_KEYS = int, str, float, bool, NoneType, tuple, frozenset

Lookup = Callable[[type, str], Any]


class Redirect(NamedTuple):
    """Call `function` with the constants, then the operands in this order, else in their own."""

    function: Any
    constants: tuple[Any, ...] = ()
    order: tuple[int, ...] | None = None
    keeps_keywords: bool = False


def lookup(cls: type, name: str, after: type | None = None) -> Any:
    """With `after`, as `super` would."""
    for base in _ORDER_OF(cls):
        if after is None and (found := _NAMESPACE_OF(base).get(name, ABSENT)) is not ABSENT:
            return found
        after = None if base is after else after
    return ABSENT


def is_atom(cls: type | None) -> bool:
    return type(cls) is type and cls in ATOMS


def is_immutable(cls: type) -> bool:
    return bool(cls.__flags__ & _IS_IMMUTABLE)


class Found(enum.Enum):
    OTHER = enum.auto()
    SLOT = enum.auto()
    FIELD = enum.auto()  # Of a named tuple.
    PROPERTY = enum.auto()
    # An instance's own attribute comes before these.
    NOTHING = enum.auto()
    METHOD = enum.auto()
    CLASS_METHOD = enum.auto()
    VALUE = enum.auto()


def classify(found: Any) -> tuple[Found, Any]:
    """What a class attribute is, with its offset, its function or its value."""
    kind = type(found)
    if found is ABSENT:
        return Found.NOTHING, None
    if kind is FunctionType or kind is MethodDescriptorType:
        return Found.METHOD, found
    if kind is MemberDescriptorType and "__slots__" in vars(found.__objclass__):
        return Found.SLOT, at.member_offset(found)
    if kind is _FIELD:
        return Found.FIELD, found.__reduce__()[1][0]
    if kind is property:
        return Found.PROPERTY, found
    if kind is staticmethod:
        return Found.VALUE, found.__func__
    if kind is classmethod and type(found.__func__) is FunctionType:
        return Found.CLASS_METHOD, found.__func__
    is_descriptor = any(lookup(kind, name) is not ABSENT for name in _DESCRIPTOR_METHODS)
    return (Found.OTHER, None) if is_descriptor else (Found.VALUE, found)


def attribute(cls: type, name: str, find: Lookup, *, writes: bool = False) -> tuple[Found, Any]:
    hook = find(cls, "__setattr__" if writes else "__getattribute__")
    if type(hook) is not WrapperDescriptorType or hook.__objclass__ not in _GENERIC:
        return Found.OTHER, None
    found = find(cls, name)
    kind, detail = classify(found)
    if kind is Found.PROPERTY:
        detail = detail.fset if writes else detail.fget
        if type(detail) is not FunctionType or find(cls, "__getattr__") is not ABSENT:
            return Found.OTHER, None
    elif kind in (Found.SLOT, Found.METHOD):
        # A descriptor can be copied to a class whose instances it does not fit.
        if getattr(found, "__objclass__", cls) not in cls.__mro__:
            return Found.OTHER, None
    elif kind is Found.FIELD and (writes or tuple not in cls.__mro__):
        return Found.OTHER, None
    has_other_dict = cls.__dictoffset__ and not at.has_managed_dict(cls)
    is_shadowable = kind not in (Found.SLOT, Found.FIELD, Found.PROPERTY)
    return (Found.OTHER, None) if has_other_dict and is_shadowable else (kind, detail)


def special(op: ins.Op, classes: Sequence[type], find: Lookup) -> Redirect | None:
    """For an operator, a subscript or `in`. The classes are in the order of the stack."""

    def method(position: int, name: str) -> Any:
        found = None if is_immutable(classes[position]) else find(classes[position], name)
        return found if type(found) is FunctionType else None

    if isinstance(op, ins.Contains):
        polyfill = polyfills.lacks if op.negate else polyfills.contains
        return (found := method(1, "__contains__")) and Redirect(polyfill, (found,))
    if isinstance(op, ins.StoreItem):
        return (found := method(1, "__setitem__")) and Redirect(found, order=(1, 2, 0))
    assert isinstance(op, ins.Apply)
    function = op.function
    if function in _DIRECT:
        return (found := method(0, _DIRECT[function])) and Redirect(found)
    if function is iter:
        found = method(0, "__iter__")
        return Redirect(found) if found and found.__code__.co_flags & inspect.CO_GENERATOR else None
    name = BINARY.get(function) or IN_PLACE.get(function) or COMPARISONS.get(function)
    if name is None or (classes[0] is not classes[1] and classes[0] in classes[1].__mro__):
        return None
    if function in IN_PLACE and not is_immutable(classes[0]):  # noqa: SIM102
        if find(classes[0], f"__i{name}__") is not ABSENT:
            return None
    if found := method(0, f"__{name}__"):
        return Redirect(polyfills.operate, (found, function))
    is_number = classes[0] is int or classes[0] is float
    if is_number and function not in COMPARISONS and classes[1].__base__ is object:
        found = method(1, f"__r{name}__")
        return found and Redirect(polyfills.operate_reflected, (found, function))
    return None


def has_plain_instances(cls: type, find: Lookup) -> bool:
    """Whether an instance is only its attributes, and making one does nothing else."""
    return (
        find(type(cls), "__call__") is _CONSTRUCT
        and not cls.__flags__ & _IS_ABSTRACT
        and all(not is_immutable(base) for base in cls.__mro__[:-1])
        and find(cls, "__new__") is polyfills.new
    )


def makes_only_instances(cls: type, find: Lookup) -> bool:
    is_own = type(find(cls, "__new__")) is BuiltinFunctionType
    return is_own and find(type(cls), "__call__") is _CONSTRUCT


def called(
    callee: Any,
    class_of: Callable[[int], type | None],
    count: int,
    keywords: tuple[str, ...],
    find: Lookup,
) -> Redirect | None:
    """For a builtin or a class. `class_of` takes the position of one of `count` arguments."""
    positional = count - len(keywords)
    if issubclass(type(callee), type) and not is_immutable(callee):
        initialise = find(callee, "__init__")
        if type(initialise) is FunctionType and has_plain_instances(callee, find):
            return Redirect(polyfills.construct, (callee, initialise, keywords))
        return None
    if not positional:
        return None
    if (callee is min or callee is max or callee is sorted) and positional == 1:
        key = class_of(1 + keywords.index("key")) if "key" in keywords else None
        if callee is not sorted and {"key", "default"}.issuperset(keywords):
            polyfill = polyfills.least_of if callee is min else polyfills.most_of
            if key is FunctionType or class_of(0) is Generator:
                return Redirect(polyfill, keeps_keywords=True)
        elif callee is sorted and key is FunctionType and {"key", "reverse"}.issuperset(keywords):
            # A wrong `reverse` is refused before any key is asked for.
            order = class_of(1 + keywords.index("reverse")) if "reverse" in keywords else bool
            return Redirect(polyfills.sorted_by, keeps_keywords=True) if order is bool else None
    if keywords:
        return None
    if (row := _CONSUMERS_BY_ID.get(id(callee))) and count <= row[1] and class_of(0) is Generator:
        is_refused = callee is sum and count == 2 and not _may_start_sum(class_of(1))
        return None if is_refused else Redirect(row[0])
    if (callee is list.extend or callee is str.join) and count == 2 and class_of(1) is Generator:
        owner, method = (list, polyfills.extend) if callee is list.extend else (str, polyfills.join)
        return Redirect(method) if class_of(0) is owner else None
    if callee is len and count == 1 and (cls := class_of(0)) and not is_immutable(cls):
        found = find(cls, "__len__")
        return Redirect(polyfills.length, (found,)) if type(found) is FunctionType else None
    return None


def _may_start_sum(cls: type | None) -> bool:
    return cls is not None and not issubclass(cls, str | bytes | bytearray | complex)


def is_unbounded(wrapper: Any) -> bool:
    kind = at.word(id(wrapper) + at.CACHE_KIND)
    return kind == unbounded_kind() and not at.half(id(wrapper) + at.CACHE_TYPED)


@functools.cache
def unbounded_kind() -> int:
    example = functools.cache(len)
    return at.word(id(example) + at.CACHE_KIND)


def cache_key_is_argument(classes: Sequence[type | None]) -> bool | None:
    """Whether `functools.cache` files a call under its one argument. None if hashing may show."""
    if not all(any(cls is key for key in _KEYS) for cls in classes):
        return None
    return len(classes) == 1 and (classes[0] is int or classes[0] is str)


Binding = tuple[tuple[str, Any], ...]


@functools.lru_cache(maxsize=1024)
def _bind(
    names: tuple[str, ...], shape: tuple[int, ...], count: int, keywords: tuple[str, ...]
) -> Binding | None:
    only, plain, flags, defaults = shape
    positional = count - len(keywords)
    given = dict(enumerate(range(min(positional, plain))))
    if positional > plain and not flags & inspect.CO_VARARGS:
        return None
    for position, name in enumerate(keywords, positional):
        if name not in names[only:] or given.setdefault(names.index(name), position) != position:
            return None
    plan: list[tuple[str, Any]] = []
    for slot, name in enumerate(names):
        if slot in given:
            plan.append(("argument", given[slot]))
        elif slot >= plain:
            plan.append(("keyword default", name))
        elif slot >= plain - defaults:
            plan.append(("default", slot - plain))
        else:
            return None
    plan += [("rest", slice(plain, max(plain, positional)))] * bool(flags & inspect.CO_VARARGS)
    return (*plan, *[("no keywords", None)] * bool(flags & inspect.CO_VARKEYWORDS))


def bind(code: CodeType, count: int, keywords: tuple[str, ...], defaults: int) -> Binding | None:
    """Where each parameter's value comes from. None for a call that is left to CPython."""
    plain, named = code.co_argcount, code.co_kwonlyargcount
    shape = code.co_posonlyargcount, plain, code.co_flags, defaults
    return _bind(code.co_varnames[: plain + named], shape, count, keywords)


def descriptor_of(method: Any) -> Any:
    """For a bound method in C: the method of its class. Otherwise None."""
    found = lookup(type(method.__self__), method.__name__)
    if type(found) is not MethodDescriptorType:
        return None
    definition = at.word(id(found) + at.DESCRIPTOR_DEFINITION)
    return found if definition == at.word(id(method) + at.BUILTIN_DEFINITION) else None


def call_operands(op: ins.Call | ins.CallUnpacked) -> int:
    if isinstance(op, ins.CallUnpacked):
        return 3 + op.has_keywords
    return op.count + 2 + (op.keywords is None)


def operand_count(op: ins.Op, depth: int) -> int:
    """How many of the `depth` items on the stack an instruction looks at."""
    match op:
        case ins.Call() | ins.CallUnpacked():
            return call_operands(op)
        case ins.Accumulate(how):
            return 2 if how == "setitem" else 1
        case ins.Build(kind, count):
            return count * 2 if kind is dict else count
        case ins.BuildKeyedDict(count):
            return count + 1
        case ins.Format(_, has_spec):
            return 1 + has_spec
        case ins.MakeFunction(parts):
            return len(parts) + 1
        case ins.Raise(count):
            return count
        case ins.DeleteItem() | ins.SetFunctionPart():
            return 2
        case ins.LoadSuperAttr():
            return 3
        case ins.DeleteAttr() | ins.LoadSpecial():
            return 1
        case ins.Untraced():
            return depth
    return effect[0] if (effect := stack_effect(op)) else 0


def stack_effect(op: ins.Op) -> tuple[int, int] | None:
    """Pops and pushes, for the instructions that compiled code has CPython run by themselves."""
    match op:
        case ins.Unpack(before, after):
            return 1, before if after is None else before + after + 1
        case ins.ImportName():
            return 2, 1
        case ins.ImportFrom() | ins.EnterWith() | ins.MatchKind():
            return 1, 2
        case ins.MatchKeys():
            return 2, 3
        case ins.MatchClass():
            return 3, 1
        case ins.MatchException():
            return 2, 2
        case ins.DeleteName():
            return 0, 0
    return None
