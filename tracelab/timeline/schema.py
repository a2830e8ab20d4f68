"""Checked conversion of untrusted JSON to the types that the records declare."""

from __future__ import annotations

import dataclasses
import functools
import sys
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any

from tracelab.errors import SessionFormatError

# Takes a JSON value and its path in the document.
Converter = Callable[[Any, str], Any]

# A number of the user's, which may be as large as a float can be.
Real = typing.NewType("Real", float)

_LARGEST = 2**53  # What the browser, which reads the same files, can count to.


def damaged(path: str, problem: str) -> SessionFormatError:
    return SessionFormatError(f"the session is damaged: {path} {problem}")


def _expect(value: Any, path: str, kinds: tuple[type, ...], name: str) -> Any:
    if type(value) not in kinds:
        raise damaged(path, f"should be {name}")
    return value


def _number(kinds: tuple[type, ...], name: str, value: Any, path: str) -> Any:
    if not -_LARGEST <= _expect(value, path, kinds, name) <= _LARGEST:  # NaN fails too.
        raise damaged(path, "is out of range")
    return value


def _real(value: Any, path: str) -> float:
    if not abs(_expect(value, path, (int, float), "a number")) <= sys.float_info.max:
        raise damaged(path, "is out of range")
    return float(value)


def _string(value: Any, path: str) -> str:
    text: str = _expect(value, path, (str,), "a string")
    # JSON can spell lone surrogates, which neither Arrow nor a terminal takes.
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _items(value: Any, path: str) -> Any:
    return _expect(value, path, (list, tuple), "a list")


_SCALARS: dict[Any, Converter] = {
    int: functools.partial(_number, (int,), "a whole number"),
    float: lambda value, path: float(_number((int, float), "a number", value, path)),
    bool: lambda value, path: _expect(value, path, (bool,), "true or false"),
    str: _string,
    Real: _real,
}


def _sequence(item: Converter) -> Converter:
    return lambda value, path: tuple(
        [item(each, f"{path}[{index}]") for index, each in enumerate(_items(value, path))]
    )


def _fixed(parts: list[Converter]) -> Converter:
    def convert(value: Any, path: str) -> tuple[Any, ...]:
        if len(_items(value, path)) != len(parts):
            raise damaged(path, f"should have {len(parts)} items")
        return tuple([part(each, path) for part, each in zip(parts, value, strict=True)])

    return convert


def _record(cls: Any) -> Converter:
    hints = typing.get_type_hints(cls)

    added = getattr(cls, "ADDED", ())  # Fields that older files lack.

    def convert(value: Any, path: str) -> Any:
        reader = Reader(value, path)
        present = {name: hint for name, hint in hints.items() if name not in added or name in value}
        return cls(**{name: reader.get(name, hint) for name, hint in present.items()})

    return convert


def _strings_by_name(value: Any, path: str) -> dict[str, str]:
    pairs = _expect(value, path, (dict,), "an object").items()
    return {_string(name, path): _string(text, path) for name, text in pairs}


@functools.cache
def converter(hint: Any) -> Converter:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        present = converter(arguments[0])
        return lambda value, path: None if value is None else present(value, path)
    if origin is Sequence or (origin is tuple and arguments[-1] is Ellipsis):
        return _sequence(converter(arguments[0]))
    if origin is tuple:
        return _fixed([converter(argument) for argument in arguments])
    if origin is dict:
        return _strings_by_name
    if dataclasses.is_dataclass(hint) or hasattr(hint, "_fields"):
        return _record(hint)
    return _SCALARS[hint]


class Reader:
    """One JSON object, whose errors name their place in the document."""

    def __init__(self, value: Any, path: str) -> None:
        self._fields: dict[str, Any] = _expect(value, path, (dict,), "an object")
        self._path = path

    def path(self, name: str) -> str:
        return f"{self._path}.{name}" if self._path else name

    def raw(self, name: str) -> Any:
        if name not in self._fields:
            raise damaged(self.path(name), "is missing")
        return self._fields[name]

    def get(self, name: str, hint: Any) -> Any:
        return converter(hint)(self.raw(name), self.path(name))

    def optional(self, name: str, hint: Any, default: Any) -> Any:
        """A field that earlier files lack."""
        return self.get(name, hint) if name in self else default

    def __contains__(self, name: str) -> bool:
        return name in self._fields

    def child(self, name: str) -> Reader:
        return Reader(self.raw(name), self.path(name))

    def children(self, name: str) -> list[Reader]:
        readers: list[Reader] = list(_sequence(Reader)(self.raw(name), self.path(name)))
        return readers

    def indexes(self, name: str, low: int, end: int) -> list[int]:
        """A column of ints in `range(low, end)`, checked in bulk since it may have millions."""
        column: list[int] = _items(self.raw(name), self.path(name))
        if not set(map(type, column)) <= {int}:
            raise damaged(self.path(name), "should hold whole numbers")
        if column and not low <= min(column) <= max(column) < end:
            raise damaged(self.path(name), "has an index that points nowhere")
        return column

    def same_length(self, *columns: Sequence[object]) -> None:
        if len(set(map(len, columns))) > 1:
            raise damaged(self._path, "has columns of unequal length")

    def _column(self, name: str, hint: Any) -> Sequence[Any]:
        """Checked in bulk. Only a doubtful column is gone through, to name the faulty item."""
        column = _items(self.raw(name), self.path(name))
        if column and set(map(type, column)) == {hint}:
            if hint is int and -_LARGEST <= min(column) <= max(column) <= _LARGEST:
                return list(column)
            if hint is str and all(map(str.isascii, column)):
                return list(column)
        return list(self.get(name, types.GenericAlias(tuple, (hint, ...))))

    def rows(self, cls: Any) -> list[Any]:
        """The records that this object holds as one column for each field."""
        hints = typing.get_type_hints(cls)
        columns = [self._column(name, hint) for name, hint in hints.items()]
        self.same_length(*columns)
        return list(map(cls, *columns))
