"""A name for a kernel's machine code: equal in every process, and only for equal code."""

from __future__ import annotations

import dataclasses
import enum
import hashlib
from typing import Any

import numpy as np

from tracelab.backend.abi.deopt import Exit
from tracelab.backend.loops.expr import Buffer, Expr, Kind, Var
from tracelab.backend.loops.statements import Checkpoint, Line, Program
from tracelab.graph.ir import Value
from tracelab.graph.syntax import function_name
from tracelab.graph.types import ScalarType, constant_key


def digest(program: Program, *settings: object) -> str:
    writer = _Writer()
    writer.lines.append(writer.text([dataclasses.replace(program, calls=[]), *settings]))
    return hashlib.sha256("\n".join(writer.lines).encode()).hexdigest()


class _Writer:
    """Spells out everything but names, numbering what has an identity as it is met."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._numbers: dict[object, str] = {}

    def text(self, item: Any) -> str:
        if isinstance(item, Expr | Buffer | Exit | Value):
            if item not in self._numbers:
                self._numbers[item] = number = f"#{len(self._numbers)}"
                self.lines.append(number + self.text(self._parts(item)))
            return self._numbers[item]
        if isinstance(item, list | tuple):
            parts = [self.text(each) for each in item if type(each) not in (Line, Checkpoint)]
            return f"({','.join(parts)})"
        if isinstance(item, ScalarType):
            return f"{item.cls.__module__}.{item.cls.__name__}"
        if dataclasses.is_dataclass(item):
            return type(item).__name__ + self.text(list(vars(item).values()))
        if isinstance(item, np.dtype):
            return item.char
        if isinstance(item, enum.Enum):
            return item.name
        return function_name(item) if callable(item) else repr(item)

    def _parts(self, item: Expr | Buffer | Exit | Value) -> list[Any]:
        if isinstance(item, Value):
            return []
        if isinstance(item, Var):
            return [item.type, item.volatile, item.low, item.high]
        if isinstance(item, Exit):
            return [item.kind, item.words]
        if isinstance(item, Buffer):
            roots = sorted(item.roots, key=lambda root: getattr(root, "name", str(root)))
            return [item.type, item.shape, item.strides, item.pointer, item.owner, roots]
        if item.kind is Kind.CONST and item.type.dtype.kind in "fc":
            return [item.type, constant_key(item.detail)]
        return [item.kind, item.type, item.detail, item.args]
