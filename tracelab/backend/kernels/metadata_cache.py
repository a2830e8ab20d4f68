"""What a variant needs besides its machine code. With it, a later process skips lowering."""

from __future__ import annotations

import hashlib
import io
import pickle
from typing import Any, NamedTuple

import numpy as np

from tracelab import disk
from tracelab.backend.abi.deopt import Exit, PythonCall
from tracelab.backend.machine import host
from tracelab.backend.select.intrinsics import intrinsic_call
from tracelab.graph.ir import UNDEFINED, Block, CallInfo, Node, Value
from tracelab.graph.syntax import function_name
from tracelab.graph.types import constant_key, is_number


class Metadata(NamedTuple):
    key: str  # Of the machine code.
    source: str
    passes: tuple[tuple[str, str], ...]  # As in a `KernelRecord`.
    exits: list[Exit]  # Without their words.
    calls: list[PythonCall]


class Stored:
    """Where on disk the metadata is for a kernel's nodes and for `facts`, told by their repr."""

    def __init__(self, body: Block, *facts: object) -> None:
        digest = hashlib.sha256(repr((_spelled(body), facts)).encode()).hexdigest()
        self._key = f"metadata {host.fingerprint()} {digest}"
        self._body = body

    def read(self) -> Metadata | None:
        if (data := disk.read(self._key)) is None:
            return None
        metadata: Metadata = _Unpickler(data, self._body).load()
        return metadata

    def write(self, metadata: Metadata) -> None:
        # An exit's constant could be any object, whose identity a pickle would lose.
        outputs = [each for exit in metadata.exits if exit.deopt for each in exit.deopt.outputs]
        if all(type(each) is Value or is_number(each) or each is UNDEFINED for each in outputs):
            _Pickler(file := io.BytesIO()).dump(metadata)
            disk.write(self._key, file.getvalue())


def is_self_contained(body: Block) -> bool:
    """Whether its nodes decide its code. A call of numba's is lowered to suit the callee."""
    return not any(call and call.intrinsic.is_foreign for call in map(intrinsic_call, body.walk()))


def _spelled(item: Any) -> Any:
    """Everything that lowering can tell about a part of a graph."""
    kind = type(item)
    if kind is Value:
        return item.name
    if kind is tuple or kind is list:
        return kind(map(_spelled, item))
    if kind is Block:
        return [(each.name, repr(each.type)) for each in item.params], _spelled(item.nodes)
    if kind is Node:
        results = [(each.name, repr(each.type)) for each in item.results]
        parts = _spelled((item.args, item.attrs, item.blocks))
        intrinsic = call.intrinsic.name if (call := intrinsic_call(item)) else None
        return item.id, item.op.value, item.origin.line, intrinsic, results, parts
    if kind is CallInfo:
        return {"call": _spelled(tuple(item))}
    if kind is dict:
        return {"dict": _spelled(list(item.items()))}
    if kind is slice:
        return {"slice": _spelled((item.start, item.stop, item.step))}
    if item is None or item is UNDEFINED or kind in (str, int, bool) or isinstance(item, np.dtype):
        return {"constant": item}
    if is_number(item):
        return {"number": constant_key(item)}
    # Any other object is only ever passed to Python, from the graph itself.
    return {"object": function_name(item) if callable(item) else kind.__name__}


class _Pickler(pickle.Pickler):
    def persistent_id(self, obj: Any) -> str | int | None:
        return obj.name if type(obj) is Value else obj.id if type(obj) is Node else None


class _Unpickler(pickle.Unpickler):
    """Finds the values and nodes in this process's graph."""

    def __init__(self, data: bytes, body: Block) -> None:
        super().__init__(io.BytesIO(data))
        self._parts: dict[str | int, Any] = {param.name: param for param in body.params}
        for node in body.walk():
            params = [param for block in node.blocks for param in block.params]
            self._parts[node.id] = node
            self._parts.update({value.name: value for value in (*node.results, *params)})

    def persistent_load(self, pid: str | int) -> Any:
        return self._parts[pid]
