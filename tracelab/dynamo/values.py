"""Describes Dynamo's variable trackers, and real values, without disturbing either.

A tracker is read only through `type` and `vars`. Any other attribute of a lazy one, and even
`isinstance`, would realise it, and that installs guards.
"""

from __future__ import annotations

import enum
import functools
import itertools
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch._dynamo.variables.base import VariableTracker
from torch._dynamo.variables.lazy import LazyVariableTracker

from tracelab.dynamo.places import plain
from tracelab.timeline.history import History, shorten
from tracelab.timeline.records import ValueRecord

_SHOWN_ITEMS = 6
_LITERALS = frozenset(
    (types.NoneType, types.EllipsisType, bool, int, float, complex, str, bytes, range)
) | {torch.dtype, torch.device, torch.layout, torch.memory_format}
_FUNCTIONS = (
    *(types.FunctionType, types.BuiltinFunctionType, types.MethodDescriptorType),
    types.WrapperDescriptorType,
)
_BRACKETS = {"tuple": ("(", ")"), "set": ("{", "}"), "dict": ("{", "}")}
_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def name_of(cls: type) -> str:
    name: str = type.__dict__["__name__"].__get__(cls)
    return name


_expression_text = functools.lru_cache(maxsize=1024)(str)


def number_text(number: Any) -> str:
    if type(number) not in _SYMBOLIC:
        return str(number)
    # `str` would simplify the expression, and let the shape environment learn from it.
    expression, shapes = (
        getattr(number.node, "_expr", None),
        getattr(number.node, "shape_env", None),
    )
    if expression is None or not shapes:
        return str(number)
    return _expression_text(expression.xreplace(shapes.replacements))


def tensor_type(tensor: Any, name: str) -> str:
    with torch._C.DisableTorchFunction():
        is_ragged = tensor.is_nested and tensor.layout is torch.strided
        sizes = "?" if is_ragged else ", ".join(map(number_text, tensor.shape))
        return f"{name} {str(tensor.dtype).removeprefix('torch.')}[{sizes}]"


def example_type(example: Any) -> str:
    """The type of a node's result."""
    kind = type(example)
    if issubclass(kind, torch.Tensor):
        return tensor_type(example, "").lstrip()
    if issubclass(kind, tuple | list):
        return _listed("tuple", map(example_type, example), len(example))
    return f"{name_of(kind)} {number_text(example)}" if kind in _SYMBOLIC else ""


def of_torch_object(value: Any) -> ValueRecord | None:
    kind = type(value)
    if issubclass(kind, torch.Tensor):
        return ValueRecord("array", tensor_type(value, name_of(kind)))
    return ValueRecord("module", name_of(kind)) if issubclass(kind, torch.nn.Module) else None


def of_real_tensors(value: Any) -> ValueRecord | None:
    if type(value) not in (list, tuple, dict):
        return of_torch_object(value)
    items = itertools.islice(value.values() if type(value) is dict else value, _SHOWN_ITEMS)
    return _of_real(value, 2) if any(map(of_torch_object, items)) else None


def _listed(kind: str, texts: Iterable[str], count: int) -> str:
    shown = list(itertools.islice(texts, _SHOWN_ITEMS))
    more = f", … {count - len(shown)} more" if count > len(shown) else ""
    start, end = _BRACKETS.get(kind, ("[", "]"))
    return f"{start}{', '.join(shown)}{more}{',' * (kind == 'tuple' and count == 1)}{end}"


def _container(kind: str, items: Any, depth: int) -> ValueRecord:
    if depth <= 0 and items:
        return ValueRecord("container", kind, f"{kind} of {len(items)}")
    if issubclass(type(items), dict):
        pairs = (f"{brief(k, depth - 1)}: {brief(v, depth - 1)}" for k, v in dict.items(items))
        return ValueRecord("container", kind, _listed("dict", pairs, dict.__len__(items)))
    texts = (brief(item, depth - 1) for item in items)
    return ValueRecord("container", kind, _listed(kind, texts, len(items)))


def _of_real(value: Any, depth: int) -> ValueRecord:
    kind = type(value)
    name = name_of(kind)
    if kind in _LITERALS:
        is_huge = kind is int and value.bit_length() > 256
        return ValueRecord("constant", name, "a huge int" if is_huge else shorten(repr(value)))
    if kind in (list, tuple, set, frozenset, torch.Size) or issubclass(kind, dict):
        return _container(name, value, depth)
    if kind is types.MethodType:
        return _of_real(value.__func__, depth)._replace(type="method")
    if kind in _FUNCTIONS:
        return ValueRecord("function", "function", _function_name(value))
    if kind is np.ndarray:
        return ValueRecord("array", f"ndarray {value.dtype}{list(value.shape)}")
    if issubclass(kind, type):
        return ValueRecord("function", "class", name_of(value))
    if issubclass(kind, types.ModuleType):
        return ValueRecord("object", "module", str(vars(value).get("__name__", "")))
    if issubclass(kind, enum.Enum):
        return ValueRecord("constant", name, f"{name}.{vars(value).get('_name_')}")
    return of_torch_object(value) or ValueRecord("object", name)


def _function_name(function: Any) -> str:
    name: str = function.__qualname__
    return name.replace("_VariableFunctionsClass.", "torch.")


def _tensor(fields: dict[str, Any], depth: int) -> ValueRecord:
    example = fields["proxy"].node.meta.get("example_value")
    name = name_of(fields.get("class_type") or torch.Tensor)
    is_known = issubclass(type(example), torch.Tensor)
    return ValueRecord("array", tensor_type(example, name) if is_known else name)


def _array(fields: dict[str, Any], depth: int) -> ValueRecord:
    return _tensor({**fields, "class_type": np.ndarray}, depth)


def _symbol(fields: dict[str, Any], depth: int) -> ValueRecord:
    number = fields["sym_num"]
    return ValueRecord("number", name_of(type(number)), number_text(number))


def _exception(fields: dict[str, Any], depth: int) -> ValueRecord:
    arguments = ", ".join(brief(each, depth - 1) for each in fields["args"])
    return ValueRecord("exception", name_of(fields["exc_type"]), f"({arguments})")


def _nested_function(fields: dict[str, Any], depth: int) -> ValueRecord:
    return ValueRecord("function", "function", vars(fields["code"])["value"].co_qualname)


def _attribute(fields: dict[str, Any], depth: int) -> ValueRecord:
    return ValueRecord("object", "attribute", f"{brief(fields['obj'], 0)} .{fields['name']}")


def _slice(fields: dict[str, Any], depth: int) -> ValueRecord:
    parts = [brief(each, 0) for each in fields["items"]]
    text = ":".join("" if part == "None" else part for part in parts)
    return ValueRecord("object", "slice", text.removesuffix(":") or ":")


def _items(kind: str) -> Callable[[dict[str, Any], int], ValueRecord]:
    def describe(fields: dict[str, Any], depth: int) -> ValueRecord:
        items = fields["items"]
        if kind == "dict" and type(items) is dict:
            return _container(kind, items, depth)
        return _container(kind, list(items) if type(items) in (list, dict) else (), depth)

    return describe


# By the name of the tracker's class or of a base, so that a release may lack some.
_RULES: dict[str, Callable[[dict[str, Any], int], ValueRecord]] = {
    "TensorVariable": _tensor,
    "NumpyNdarrayVariable": _array,
    "SymNodeVariable": _symbol,
    "ExceptionVariable": _exception,
    "NestedUserFunctionVariable": _nested_function,
    "GetAttrVariable": _attribute,
    "SliceVariable": _slice,
    "ListVariable": _items("list"),
    "TupleVariable": _items("tuple"),
    "SizeVariable": _items("Size"),
    "DequeVariable": _items("deque"),
    "RangeVariable": _items("range"),
    "SetVariable": _items("set"),
    "ConstDictVariable": _items("dict"),
    "UserMethodVariable": lambda fields, depth: _of_real(fields["fn"], 0)._replace(type="method"),
    "DunderDictVariable": lambda *_: ValueRecord("object", "dict", "__dict__"),
    "CellVariable": lambda *_: ValueRecord("cell", "cell"),
    "NullVariable": lambda *_: ValueRecord("null", "NULL"),
    "IteratorVariable": lambda *_: ValueRecord("iterator", "iterator"),
    "LocalGeneratorObjectVariable": lambda *_: ValueRecord("iterator", "generator"),
}


@functools.cache
def _rule_for(cls: type) -> Callable[[dict[str, Any], int], ValueRecord] | None:
    return next((_RULES[base.__name__] for base in cls.__mro__ if base.__name__ in _RULES), None)


def is_lazy(value: Any) -> bool:
    return issubclass(type(value), LazyVariableTracker)


def realised(tracker: Any) -> Any:
    """What a lazy tracker has become, or else the tracker."""
    while is_lazy(tracker) and (inner := vars(tracker)["_cache"].vt) is not None:
        tracker = inner
    return tracker


def items_of(tracker: Any) -> Any:
    """The list or dict in which a container's tracker keeps its items, or None."""
    fields = vars(tracker)
    items = vars(fields["_base_vt"]).get("items") if fields.get("_base_vt") else fields.get("items")
    return items if type(items) in (list, dict) else None


def _record(value: Any, depth: int) -> ValueRecord:
    if name_of(type(value)) == "HashableTracker":
        value = value.vt
    if not issubclass(type(value), VariableTracker):
        return _of_real(value, depth)
    tracker = realised(value)
    fields = vars(tracker)
    if is_lazy(tracker):
        return _of_real(fields["_cache"].value, depth)
    kind: type = type(tracker)
    if rule := _rule_for(kind):
        try:
            return rule(fields, depth)
        except KeyError:  # A subclass that keeps other fields.
            pass
    elif fields.get("_base_vt"):  # A subclass of a built-in container, which holds the items.
        return _record(fields["_base_vt"], depth)._replace(type=name_of(type(fields["value"])))
    elif held := [fields[name] for name in ("value", "fn") if name in fields]:
        return _of_real(held[0], depth)
    return ValueRecord("object", kind.__name__.removesuffix("Variable"))


def brief(value: Any, depth: int = 1) -> str:
    """A tracker or a real value in a few words."""
    record = _record(value, depth)
    return record.type + record.text if record.kind == "exception" else repr(record)


def source_name(tracker: Any) -> str:
    source = vars(tracker).get("source")
    try:
        return str(source.name) if source else ""
    except NotImplementedError:
        return ""


class Values:
    """Numbers the descriptions of an attempt's trackers, and keeps them so that no id is reused."""

    def __init__(self, history: History, nodes: Mapping[Any, Any], cells: Mapping[str, str]):
        self._history, self._nodes, self._cells = history, nodes, cells
        self.settled: dict[int, int] = {}  # By id: those whose description cannot change.
        self._changing: dict[int, tuple[object, int]] = {}
        self._kept: list[Any] = []

    def forget(self) -> None:
        self.settled.clear()
        self._changing.clear()

    def number(self, tracker: Any) -> int:
        key = id(tracker)
        if (number := self.settled.get(key)) is not None:
            return number
        inner = realised(tracker)
        items = items_of(inner)
        stamp: object = None
        shown: list[Any] = []
        if items is not None:
            held = items.values() if type(items) is dict else items
            shown = list(itertools.islice(held, _SHOWN_ITEMS))
            stamp = len(items), list(map(id, shown))
        elif is_lazy(inner):
            stamp = "unread"
        known = self._changing.get(key)
        if known is not None and known[0] == stamp:
            return known[1]
        self._kept += tracker, shown
        number = self._history.value(self._describe(inner))
        if stamp is None:
            self.settled[key] = number
        else:
            self._changing[key] = stamp, number
        return number

    def _describe(self, tracker: Any) -> ValueRecord:
        kind, type_text, text, *_ = _record(tracker, 2)
        proxy = vars(tracker).get("proxy")
        made = self._nodes.get(proxy.node) if type(proxy) is torch.fx.Proxy else None
        source = plain(source_name(tracker), self._cells)
        return ValueRecord(kind, type_text, text, source, made.id if made else -1)
