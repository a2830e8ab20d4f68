"""The stack, locals, cells, globals and imports."""

from __future__ import annotations

import builtins
import importlib.util
import inspect
import sys
from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.cpython import instructions as ops
from tracelab.guards import checks
from tracelab.tracer.heap import cells, dicts, exceptions, numeric, objects
from tracelab.tracer.protocols import attributes, calls, iteration
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.contents import Dict
from tracelab.tracer.state.path import Frame, Role
from tracelab.tracer.state.registry import handles, rule
from tracelab.tracer.state.signals import Raised
from tracelab.tracer.state.values import EMPTY, NONE, Cell, Const, Var, is_none

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer


@handles(ops.Push)
def push(tracer: Tracer, frame: Frame, op: ops.Push) -> Var:
    return tracer.outside.constant(op.value)


@handles(ops.Pop)
def pop(tracer: Tracer, frame: Frame, op: ops.Pop) -> None:
    frame.stack.pop()


@handles(ops.Copy)
def copy(tracer: Tracer, frame: Frame, op: ops.Copy) -> Var:
    return frame.stack[-op.depth]


@handles(ops.Swap)
def swap(tracer: Tracer, frame: Frame, op: ops.Swap) -> None:
    stack = frame.stack
    stack[-1], stack[-op.depth] = stack[-op.depth], stack[-1]


def _unbound(tracer: Tracer, frame: Frame, name: str) -> Raised:
    if name in frame.program.free:
        message = (
            f"cannot access free variable '{name}' where it is not associated with a value"
            " in enclosing scope"
        )
        return exceptions.raised(tracer, NameError, message, name=Const(name))
    message = f"cannot access local variable '{name}' where it is not associated with a value"
    return exceptions.raised(tracer, UnboundLocalError, message)


def _assign(tracer: Tracer, frame: Frame, name: str, value: Var) -> None:
    frame.slots[name] = value
    tracer.recorder.assigned(frame, name)


@handles(ops.LoadLocal)
def load_local(tracer: Tracer, frame: Frame, op: ops.LoadLocal | ops.DeleteLocal) -> Var:
    value = frame.slots.get(op.name, EMPTY)
    if tracer.is_empty(value):
        raise _unbound(tracer, frame, op.name)
    return value


@handles(ops.StoreLocal)
def store_local(tracer: Tracer, frame: Frame, op: ops.StoreLocal) -> None:
    _assign(tracer, frame, op.name, frame.stack.pop())


@handles(ops.DeleteLocal)
def delete_local(tracer: Tracer, frame: Frame, op: ops.DeleteLocal) -> None:
    load_local(tracer, frame, op)
    _assign(tracer, frame, op.name, EMPTY)


@handles(ops.TakeLocal)
def take_local(tracer: Tracer, frame: Frame, op: ops.TakeLocal) -> Var:
    value = frame.slots.get(op.name, EMPTY)
    _assign(tracer, frame, op.name, EMPTY)
    return value


@handles(ops.MakeCell)
def make_cell(tracer: Tracer, frame: Frame, op: ops.MakeCell) -> None:
    value = frame.slots.get(op.name, EMPTY)
    _assign(tracer, frame, op.name, cells.new(tracer, op.name, frame.code.co_qualname, value))


def _cell(tracer: Tracer, frame: Frame, name: str, *, write: bool) -> Cell:
    cell = tracer.resolve(frame.slots[name])
    assert isinstance(cell, Cell)
    tracer.recorder.touch(frame, cell, write=write)
    return cell


def _read_cell(tracer: Tracer, frame: Frame, name: str) -> Var:
    value = cells.get(tracer, _cell(tracer, frame, name, write=False))
    if value is None:
        raise _unbound(tracer, frame, name)
    return value


@handles(ops.LoadCell)
def load_cell(tracer: Tracer, frame: Frame, op: ops.LoadCell) -> Var:
    return _read_cell(tracer, frame, op.name)


@handles(ops.StoreCell)
def store_cell(tracer: Tracer, frame: Frame, op: ops.StoreCell) -> None:
    cells.put(tracer, _cell(tracer, frame, op.name, write=True), frame.stack.pop())


@handles(ops.DeleteCell)
def delete_cell(tracer: Tracer, frame: Frame, op: ops.DeleteCell) -> None:
    cell = _cell(tracer, frame, op.name, write=True)
    if cells.get(tracer, cell) is None:
        raise _unbound(tracer, frame, op.name)
    cells.put(tracer, cell, EMPTY)


@rule(locals)
def local_variables(tracer: Tracer) -> Var | None:
    """A new dict of the running function's variables."""
    frame = tracer.frame
    code, slots = frame.code, frame.program.slots
    shared = {*code.co_cellvars, *code.co_freevars}
    is_function = frame.role is Role.USER and code.co_flags & inspect.CO_OPTIMIZED
    # Variables that are never read again are kept only if the code names a reader of frames.
    if not is_function or frame.program.always_live != slots:
        return None
    # An inlined comprehension may reuse the name of a cell, in its slot or in a second one.
    every = (op for instruction in frame.program.instructions for op in instruction.ops)
    reused = {op.name for op in every if isinstance(op, ops.TakeLocal)}
    if reused & shared or set(slots) != {*code.co_varnames, *shared}:
        return None
    found = {}
    for name in slots:
        value = frame.slots.get(name, EMPTY)
        if name in shared and not tracer.is_empty(value):
            value = cells.get(tracer, _cell(tracer, frame, name, write=False)) or EMPTY
        if not tracer.is_empty(value):
            found[name] = value
    return objects.new_dict(tracer, found)


def _namespace(frame: Frame, scope: ops.Scope) -> Dict:
    return frame.namespace if scope == "namespace" and frame.namespace else frame.globals


def _builtins(tracer: Tracer, frame: Frame) -> Dict:
    outside, globals = tracer.outside, frame.globals
    assert globals.source is not None
    real = calls.builtins_in(globals.real)
    if type(real) is not dict:
        raise Unsupported(break_kinds.OPERATION, what="builtins that are not a plain dict")
    # The same code may run with other globals, unless it is that of the compiled function.
    is_root = any(parent.template == "F" for parent in globals.source.parents)
    if not is_root or real is not vars(builtins):
        template, label = "dict.get({0}, '__builtins__')", "__builtins__"
        named = outside.sources.get(template, globals.source, label=label)
        outside.guard(named, checks.IS, dict.get(globals.real, label))
    if real is vars(builtins):
        source = outside.sources.get("{0}.__dict__", builtins, label="builtins", fixed=False)
    else:
        source = outside.sources.get("{0}", real, label="builtins", fixed=False)
    return outside.namespace(source, real, "")


def _check_globals(tracer: Tracer, frame: Frame) -> None:
    """CPython reads a subclass of dict through its methods, but writes to it directly."""
    cls = frame.globals.cls
    if objects.is_exactly(cls, dict):
        return
    is_plain = objects.is_exactly(objects.lookup(tracer, cls, "__getitem__"), dict.__getitem__)
    if not is_plain or objects.lookup(tracer, cls, "__missing__") is not None:
        raise Unsupported(break_kinds.OPERATION, what="globals with a look-up of their own")


def _undefined(tracer: Tracer, name: str) -> Raised:
    return exceptions.raised(tracer, NameError, f"name '{name}' is not defined", name=Const(name))


def _read_global(tracer: Tracer, frame: Frame, name: str) -> Var:
    value = dicts.get(tracer, frame.globals, name)
    if value is None and frame.globals.source is not None and frame.globals.source.fixed:
        # The helpers of the tracer stand for C code, which ignores changes to builtins.
        return Const(vars(builtins)[name])
    value = value or dicts.get(tracer, _builtins(tracer, frame), name)
    if value is None:
        raise _undefined(tracer, name)
    return value


@handles(ops.LoadName)
def load_name(tracer: Tracer, frame: Frame, op: ops.LoadName) -> Var:
    _check_globals(tracer, frame)
    return dicts.get(tracer, _namespace(frame, op.scope), op.name) or _read_global(
        tracer, frame, op.name
    )


@handles(ops.StoreName)
def store_name(tracer: Tracer, frame: Frame, op: ops.StoreName) -> None:
    dicts.put(tracer, _namespace(frame, op.scope), op.name, frame.stack.pop())


@handles(ops.DeleteName)
def delete_name(tracer: Tracer, frame: Frame, op: ops.DeleteName) -> None:
    namespace = _namespace(frame, op.scope)
    if dicts.get(tracer, namespace, op.name) is None:
        raise _undefined(tracer, op.name)
    dicts.delete(tracer, namespace, op.name)


@handles(ops.LoadNamespace)
def load_namespace(tracer: Tracer, frame: Frame, op: ops.LoadNamespace) -> Var:
    return _namespace(frame, "namespace")


@handles(ops.LoadFromMapping)
def load_from_mapping(tracer: Tracer, frame: Frame, op: ops.LoadFromMapping) -> Var:
    mapping = tracer.resolve(frame.stack.pop())
    if not (isinstance(mapping, Dict) and objects.is_exactly(mapping.cls, dict)):
        raise Unsupported(break_kinds.OPERATION, what="a class namespace that is not a dict")
    otherwise = _read_cell if op.otherwise == "cell" else _read_global
    return dicts.get(tracer, mapping, op.name) or otherwise(tracer, frame, op.name)


@handles(ops.SetupAnnotations)
def setup_annotations(tracer: Tracer, frame: Frame, op: ops.SetupAnnotations) -> None:
    namespace = _namespace(frame, "namespace")
    if dicts.get(tracer, namespace, "__annotations__") is None:
        dicts.put(tracer, namespace, "__annotations__", objects.new_dict(tracer, {}))


def _loaded(tracer: Tracer, name: str) -> Var:
    """A module that has been imported before. The guard is on this key of `sys.modules` alone."""
    source = tracer.outside.sources.get("{0}.modules", sys, label="sys.modules", fixed=False)
    module = tracer.resolve(
        dicts.get(tracer, tracer.outside.obj(source, sys.modules), name) or NONE
    )
    if not isinstance(module, Const) or is_none(module):
        raise Unsupported(break_kinds.IMPORT, name=name)
    return module


@handles(ops.ImportName)
def import_name(tracer: Tracer, frame: Frame, op: ops.ImportName) -> Var:
    level, wanted = (tracer.resolve(var) for var in frame.pop(2))
    name = "." * numeric.concrete(tracer, level) + op.name
    importer = dicts.get(tracer, _builtins(tracer, frame), "__import__") or NONE
    if not objects.is_builtin(tracer.resolve(importer)):
        raise Unsupported(break_kinds.IMPORT, name=name)
    if name.startswith("."):
        package = numeric.concrete(tracer, dicts.get(tracer, frame.globals, "__package__") or NONE)
        try:
            name = importlib.util.resolve_name(name, package)
        except ImportError:
            raise Unsupported(break_kinds.IMPORT, name=name) from None
    module: Any = _loaded(tracer, name)
    if is_none(wanted):
        return _loaded(tracer, name.partition(".")[0])
    for item in iteration.items_now(tracer, wanted):
        member = numeric.concrete(tracer, item)
        namespace = objects.attributes_of(tracer, module)
        if namespace is None or dicts.get(tracer, namespace, member) is None:
            raise Unsupported(break_kinds.IMPORT, name=f"{name}.{member}")
    return module  # type: ignore[no-any-return]


@handles(ops.ImportFrom)
def import_from(tracer: Tracer, frame: Frame, op: ops.ImportFrom) -> Var:
    try:
        return tracer.now(attributes.get(tracer, frame.stack[-1], op.name))
    except Raised:
        raise Unsupported(break_kinds.IMPORT, name=op.name) from None
