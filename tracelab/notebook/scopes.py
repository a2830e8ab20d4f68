"""The variables of top-level code: globals, unless another magic or the host gives it locals."""

from __future__ import annotations

import ast
import inspect
from collections import ChainMap
from collections.abc import Iterable, Mapping
from types import CellType, FrameType, FunctionType
from typing import Any

from tracelab.notebook import statements

_EMPTY = CellType()


class Scope:
    """`cells` has the variables that are not globals. `reader` is a closure over them."""

    def __init__(self, frame: FrameType, reader: FunctionType) -> None:
        self.file = frame.f_code.co_filename
        self.globals = frame.f_globals
        self.cells = dict(zip(reader.__code__.co_freevars, reader.__closure__ or (), strict=True))
        self.is_function = bool(frame.f_code.co_flags & inspect.CO_OPTIMIZED)
        # As in an embedded shell, or under `%jit` in a function.
        self.separate: dict[str, Any] | None = None
        if not self.is_function and frame.f_locals is not self.globals:
            self.separate = frame.f_locals
        self._builtins = frame.f_builtins
        self._lent: dict[str, Any] = {}

    def admits(self, statement: ast.stmt) -> bool:
        """Nested scopes cannot see separate locals, but would if those became cells."""
        return self.separate is None or not statements.has_inner_scope(statement)

    def variables_of(self, body: list[ast.stmt]) -> list[str]:
        return list(self.cells) if self.separate is None else statements.names_in(body)

    def values(self) -> Mapping[str, Any]:
        held = {name: cell.cell_contents for name, cell in self.cells.items() if cell != _EMPTY}
        return ChainMap(held, self.separate or {}, self.globals, self._builtins)

    def lend(self, names: Iterable[str]) -> None:
        """Put these into cells, if locals are a mapping of their own."""
        if self.separate is not None:
            values = self.values()
            for name in names:
                self.cells[name] = CellType(values[name]) if name in values else CellType()
                if name in values:
                    self._lent[name] = values[name]

    def take_back(self) -> None:
        if self.separate is not None:
            for name, cell in self.cells.items():
                if cell == _EMPTY:
                    self.separate.pop(name, None)
                elif cell.cell_contents is not self._lent.get(name, _EMPTY):
                    self.separate[name] = cell.cell_contents
