"""Attributes, operators and containers."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from tracelab.cpython import instructions as ops
from tracelab.tracer.builtins import dict_methods
from tracelab.tracer.heap import (
    dicts,
    exceptions,
    iterators,
    keys,
    numeric,
    objects,
    runtime_lists,
    sets,
)
from tracelab.tracer.protocols import attributes, calls, conversions, iteration, operators
from tracelab.tracer.state.contents import Dict
from tracelab.tracer.state.delivery import After
from tracelab.tracer.state.path import Frame
from tracelab.tracer.state.registry import Result, handles
from tracelab.tracer.state.values import (
    EMPTY,
    Const,
    Cursor,
    Sym,
    Tuple,
    Var,
)
from tracelab.tracer.support import polyfills

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer


def then(after: After, result: Result) -> Frame | None:
    """Say what becomes of a frame's result. A value that is known already is dropped."""
    if not isinstance(result, Frame):
        return None
    result.after = after
    return result


@handles(ops.LoadAttr)
def load_attr(tracer: Tracer, frame: Frame, op: ops.LoadAttr) -> Result:
    return attributes.get(tracer, frame.stack.pop(), op.name)


@handles(ops.StoreAttr)
def store_attr(tracer: Tracer, frame: Frame, op: ops.StoreAttr) -> Frame | None:
    value, owner = frame.pop(2)
    return then(After.DROP, attributes.put(tracer, owner, op.name, value))


@handles(ops.DeleteAttr)
def delete_attr(tracer: Tracer, frame: Frame, op: ops.DeleteAttr) -> Frame | None:
    return then(After.DROP, attributes.put(tracer, frame.stack.pop(), op.name, EMPTY))


@handles(ops.LoadSuperAttr)
def load_super_attr(tracer: Tracer, frame: Frame, op: ops.LoadSuperAttr) -> Result:
    function, *args = frame.pop(3)
    proxy = tracer.now(calls.call(tracer, function, args if op.explicit else []))
    return attributes.get(tracer, proxy, op.name)


@handles(ops.Apply)
def apply(tracer: Tracer, frame: Frame, op: ops.Apply) -> Result:
    args = frame.pop(op.count)
    if op.function in operators.BINARY:
        return operators.binary(tracer, op.function, *args)
    if op.function is iter:
        return iteration.iterate(tracer, args[0])
    return calls.call(tracer, Const(op.function), args)


@handles(ops.Contains)
def contains(tracer: Tracer, frame: Frame, op: ops.Contains) -> Result:
    item, container = frame.pop(2)
    if op.negate:
        return calls.helper(tracer, polyfills.is_absent, item, container)
    return operators.contains(tracer, tracer.resolve(container), item)


@handles(ops.StoreItem)
def store_item(tracer: Tracer, frame: Frame, op: ops.StoreItem) -> Frame | None:
    value, container, key = frame.pop(3)
    return then(After.DROP, operators.set_item(tracer, tracer.resolve(container), key, value))


@handles(ops.DeleteItem)
def delete_item(tracer: Tracer, frame: Frame, op: ops.DeleteItem) -> Frame | None:
    container, key = frame.pop(2)
    return then(After.DROP, operators.delete_item(tracer, tracer.resolve(container), key))


@handles(ops.Format)
def format_value(tracer: Tracer, frame: Frame, op: ops.Format) -> Result:
    value, *spec = frame.pop(1 + op.has_spec)
    if op.conversion is not None:
        value = tracer.now(calls.call(tracer, Const(op.conversion), [value]))
    return calls.call(tracer, Const(format), [value, *spec])


@handles(ops.Build)
def build(tracer: Tracer, frame: Frame, op: ops.Build) -> Result:
    items = frame.pop(op.count * (2 if op.kind is dict else 1))
    if op.kind is tuple:
        return Tuple(items)
    if op.kind is list:
        return objects.new_list(tracer, items)
    if op.kind is set:
        return sets.new(tracer, [("add", (keys.key_of(tracer, item),)) for item in items])
    if op.kind is dict:
        return _new_dict(tracer, items[::2], items[1::2])
    return calls.call(tracer, Const(str.join), [conversions.NO_SPEC, Tuple(items)])


def _new_dict(tracer: Tracer, names: list[Var], values: list[Var]) -> Dict:
    return objects.new_dict(
        tracer, {keys.key_of(tracer, k): v for k, v in zip(names, values, strict=True)}
    )


@handles(ops.BuildKeyedDict)
def build_keyed_dict(tracer: Tracer, frame: Frame, op: ops.BuildKeyedDict) -> Var:
    *values, names = frame.pop(op.count + 1)
    return _new_dict(tracer, iteration.items_now(tracer, names), values)


@handles(ops.Accumulate)
def accumulate(tracer: Tracer, frame: Frame, op: ops.Accumulate) -> Frame | None:
    args = frame.pop(2 if op.how == "setitem" else 1)
    target: Any = tracer.resolve(frame.stack[-op.depth])
    if isinstance(target, Dict) and op.how != "setitem":
        more = mapping_items(tracer, args[0])
        if op.how == "merge" and any(dicts.get(tracer, target, key) for key in more):
            raise exceptions.unmodelled(tracer, "a keyword that is given twice")
        dicts.put_all(tracer, target, more)
        return None
    if op.how == "extend" and objects.special(tracer, args[0], "__iter__") is None:
        what = "`*` before something that is not iterable"
        if objects.special(tracer, args[0], "__getitem__") is not None:
            raise exceptions.unmodelled(tracer, what)
        raise exceptions.by_example(tracer, what, lambda value: [*value], args[0])
    method = getattr(target.base, "__setitem__" if op.how == "setitem" else op.how)
    return then(After.DROP, calls.call(tracer, Const(method), [target, *args]))


def mapping_items(tracer: Tracer, mapping: Var) -> dict[Any, Var]:
    """What `**mapping` unpacks."""
    mapping = tracer.resolve(mapping)
    if not (isinstance(mapping, Dict) and dict_methods.is_plain_mapping(tracer, mapping)):
        if objects.special(tracer, mapping, "keys") is None:
            raise exceptions.unmodelled(tracer, "`**` before something that is not a mapping")
        source, mapping = mapping, objects.new_dict(tracer, {})
        dict_methods.update(tracer, mapping, source)
    return dicts.items(tracer, mapping)


@handles(ops.Unpack)
def unpack(tracer: Tracer, frame: Frame, op: ops.Unpack) -> Frame | None:
    iterable = tracer.resolve(frame.stack.pop())
    if isinstance(iterable, Sym) and op.after is None and iterators.is_array(iterable):
        size = numeric.call(tracer, len, [iterable])
        if isinstance(size, Sym) and tracer.inputs.known(size.value) is None:
            # Any other length is an error, so the graph can simply check it.
            numeric.require(tracer, numeric.call(tracer, operator.eq, [size, Const(op.before)]))
            frame.stack += [
                numeric.call(tracer, operator.getitem, [iterable, Const(n)])
                for n in range(op.before)
            ][::-1]
            return None
    if op.after is None and (found := runtime_lists.unpacked(tracer, iterable, op.before)):
        frame.stack += found[::-1]
        return None
    lazy = op.after is None and isinstance(iterable, Cursor)
    items = None if lazy else iteration.native_items(tracer, iterable)
    if items is None:
        limit = Const(op.before + 1 if op.after is None else -1)
        if (
            objects.special(tracer, iterable, "__iter__") is None
            and objects.special(tracer, iterable, "__getitem__") is None
        ):
            what = f"unpacking a `{objects.type_name(tracer, iterable)}`"
            raise exceptions.by_example(tracer, what, _unpack_pair, iterable)
        return then(After.RETRY, calls.helper(tracer, polyfills.collect_up_to, iterable, limit))
    needed = op.before + (op.after or 0)
    if len(items) < needed:
        expected = f"{'at least ' * (op.after is not None)}{needed}"
        raise exceptions.raised(
            tracer,
            ValueError,
            f"not enough values to unpack (expected {expected}, got {len(items)})",
        )
    if op.after is None and len(items) > needed:
        raise _too_many(tracer, iterable, needed, len(items))
    if op.after is not None:
        rest = slice(op.before, len(items) - op.after)
        items[rest] = [objects.new_list(tracer, items[rest])]
    frame.stack += reversed(items)
    return None


def _too_many(tracer: Tracer, iterable: Var, needed: int, length: int) -> Exception:
    """Since 3.14 the message gives the length, but only of a plain list, tuple or dict."""
    cls = objects.type_of(tracer, iterable)
    is_plain = any(objects.is_exactly(cls, each) for each in (list, tuple, dict))
    names = {"items": [None] * length if is_plain else range(length)}
    statement = f"[{'_, ' * needed}] = items"
    what = "too many values to unpack"
    return exceptions.provoked(tracer, what, ValueError, lambda: exec(statement, names))


def _unpack_pair(value: Any) -> None:
    _, _ = value
