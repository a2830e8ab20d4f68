"""What compiled code takes for granted about globals, classes and functions.

Native code checks a few words of memory for each, and only after other code has run. If one has
changed, Python looks whether the assumption itself has.
"""

from __future__ import annotations

from collections.abc import Hashable
from types import FunctionType
from typing import Any

from tracelab.cpython import layouts as at
from tracelab.objects.model.protocols import ABSENT, lookup

Word = tuple[int, int, int]  # An address, a mask, and the value that it gives.


def _word(address: int, mask: int = -1) -> Word:
    return address, mask, at.word(address) & mask


class Watch:
    key: Hashable  # As in `Profiles.unstable`.
    source: str
    check: str

    def words(self) -> list[Word] | None:
        """None if it no longer holds. Each may be read only while those before it are the same."""
        raise NotImplementedError


class NameWatch(Watch):
    """The first of the namespaces that has the name gives this value."""

    def __init__(self, namespaces: tuple[dict[str, Any], ...], name: str, value: Any) -> None:
        self.key, self.source, self.value = (id(namespaces[0]), name), name, value
        is_number = type(value) in (int, float, bool)
        self.check = f"is {value!r}" if is_number else f"is the same {type(value).__name__}"
        self._namespaces = namespaces

    def words(self) -> list[Word] | None:
        words = []
        for namespace in self._namespaces:
            keys = at.word(id(namespace) + at.DICT_KEYS)
            if at.byte(keys + at.KEYS_KIND) != 1:
                return None
            words += [_word(id(namespace) + at.DICT_KEYS), _word(keys + at.KEYS_LOG_SIZE, 0xFFFFFF)]
            if self.source not in namespace:
                words.append(_word(keys + at.KEYS_USABLE))
                continue
            position = at.position_in(keys, self.source)
            if position is None or namespace[self.source] is not self.value:
                return None
            entry = at.entries_of(keys) + 16 * position
            return [*words, _word(entry), _word(entry + 8)]
        return None


class ClassWatch(Watch):
    """These lookups give the same, and these names keep their place in its instances."""

    def __init__(self, cls: type) -> None:
        self.key, self.cls = id(cls), cls
        self.source, self.check = cls.__qualname__, "has the same methods and attributes"
        self._order = cls.__mro__
        self._found: dict[tuple[str, type | None], Any] = {}
        self._positions: dict[str, int | None] = {}

    def lookup(self, name: str, after: type | None = None) -> Any:
        return self._found.setdefault((name, after), lookup(self.cls, name, after))

    def position(self, name: str) -> int | None:
        keys = at.shared_keys(self.cls)
        return self._positions.setdefault(name, at.position_in(keys, name) if keys else None)

    def words(self) -> list[Word] | None:
        cls, keys = self.cls, at.shared_keys(self.cls)
        if (
            not at.class_version(cls)
            or cls.__mro__ is not self._order
            or any(lookup(cls, *key) is not found for key, found in self._found.items())
            or any(keys and at.position_in(keys, n) != was for n, was in self._positions.items())
        ):
            return None
        words = [_word(id(cls) + at.TYPE_VERSION, 0xFFFFFFFF)]
        is_any_absent = keys and None in self._positions.values()
        return [*words, _word(keys + at.KEYS_COUNT)] if is_any_absent else words


class FunctionWatch(Watch):
    def __init__(self, function: FunctionType) -> None:
        self.key, self._function = id(function), function
        self.source, self.check = function.__qualname__, "has the same code and defaults"
        self._parts = function.__code__, function.__defaults__

    def words(self) -> list[Word] | None:
        function, (code, defaults) = self._function, self._parts
        if function.__code__ is not code or function.__defaults__ is not defaults:
            return None
        offsets = (at.FUNCTION_CODE, at.FUNCTION_DEFAULTS)[: 1 + (defaults is not None)]
        return [_word(id(function) + offset) for offset in offsets]


def global_value(namespaces: tuple[dict[str, Any], ...], name: str) -> Any:
    return next((each[name] for each in namespaces if name in each), ABSENT)
