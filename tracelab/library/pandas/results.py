"""Collects what a callback of `apply`, `map`, `agg` or `transform` returns, and assembles it.

Numbers go into an array for each class. Only the plainest mixes are assembled here. For any other,
pandas makes the call itself, with a callback that plays the results back.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from tracelab.library.pandas import helpers, tables
from tracelab.library.pandas.layout import pandas
from tracelab.library.pandas.records import make_record
from tracelab.library.pandas.tables import Groups, Table

# What a result is: ("number", its class), ("constant", itself), ("rows", their dtype),
# ("record", its labels, length and dtype) or ANY.
Key = tuple[str, Any]
ANY: Key = ("object", None)

_NUMBERS = (float, np.float64, int, np.int64)
_BOOLS = (bool, np.bool)


class Results(Table):
    is_traced = False  # The tracer finds this true.

    def __init__(self, source: Any, items: Table, method: str, options: dict[str, Any]) -> None:
        self.layout = method
        self._source = source if type(items) is Groups else tables.snapshot(source)
        self._call = functools.partial(getattr(self._source, method), **options)
        self._items: Any = items
        self._keys = [ANY]
        self._slots: dict[Hashable, Any] = {}
        self.codes = np.zeros(len(items), np.int16)  # The place of each result's key.

    def __len__(self) -> int:
        return len(self.codes)

    def __setitem__(self, position: int, result: Any) -> None:
        self.codes[position], self.objects[position] = 0, result

    @functools.cached_property
    def objects(self) -> list[Any]:
        return [None] * len(self)

    def code_for(self, result: Any) -> int:
        """Only a graph tells the kinds of result apart."""
        return 0

    def code(self, key: Key) -> int:
        if key not in self._keys:
            self._keys.append(key)
        return self._keys.index(key)

    def slots(self, key: Key) -> Any:
        """Numbers have a slot for each result, and a group's rows one each."""
        if key not in self._slots and key[0] == "record":
            self._slots[key] = np.zeros((len(self), key[1][1]), key[1][2])
        elif key not in self._slots:
            length = len(self._items.order if key[0] == "rows" else self)
            self._slots[key] = np.zeros(length, key[1])
        return self._slots[key]

    def finish(self, count: int, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Let pandas go on after so many results."""
        known = self._as_objects(count)[::-1]
        return self._call(lambda item: known.pop() if known else function(item, *args, **kwargs))

    @property
    def result(self) -> Any:
        counts = np.bincount(self.codes, minlength=len(self._keys))
        keys = [key for key, count in zip(self._keys, counts, strict=True) if count]
        if len(keys) == 1 and keys[0][0] == "record" and (index := self._index()) is not None:
            labels = keys[0][1][0]
            return pandas().DataFrame(self.slots(keys[0]), index, labels and list(labels))
        values = self._as_array(keys)
        if values is None or (series := self._wrapped(values, keys)) is None:
            return self._call(functools.partial(next, iter(self._as_objects(len(self)))))
        return series

    def _index(self) -> Any:
        """That of the frame which records make, if they make one."""
        if type(self._items) is not Groups:
            return None if self.layout == "map" else self._source.index.view()
        return self._items.keys.items if self._source.obj.ndim == 2 else None

    def _as_array(self, keys: list[Key]) -> Any:
        """The results, if there is no doubt about the dtype that pandas gives them."""
        kinds, details = {kind for kind, _ in keys}, [detail for _, detail in keys]
        if kinds == {"rows"}:
            return self.slots(keys[0]) if len(keys) == 1 else None
        if kinds == {"number"} and any(set(details) <= set(kin) for kin in (_NUMBERS, _BOOLS)):
            values = self.slots(keys[0])
            for key in keys[1:]:
                values = np.where(self.codes == self.code(key), self.slots(key), values)
            return values
        if kinds == {"constant"} and None not in details:
            return np.array([detail for _, detail in self._keys], object)[self.codes]
        if keys == [ANY] and set(map(type, self.objects)) == {str}:
            return np.array(self.objects, object)
        return None

    def _wrapped(self, values: Any, keys: list[Key]) -> Any:
        source, items = self._source, self._items
        if type(items) is not Groups:
            return helpers.make_series(values, source, source.name if source.ndim == 1 else None)
        data = source.obj
        name = data.name if data.ndim == 1 else None
        if values.dtype == object:
            return None
        if self.layout != "transform":
            # `agg` goes back to the dtype of the column where it can.
            is_wide = self.layout == "apply" or data.dtype in (np.float64, np.int64)
            return pandas().Series(values, items.keys.items, name=name) if is_wide else None
        if len(items.order) != len(data):
            return None
        ordered = np.empty(len(data), values.dtype)
        is_spread = keys[0][0] == "rows"
        ordered[items.order] = values if is_spread else np.repeat(values, np.diff(items.bounds))
        return helpers.make_series(ordered, data, name)

    def _as_objects(self, count: int) -> list[Any]:
        found = np.fromiter(self.objects, object, count)
        for code, (kind, detail) in enumerate(self._keys):
            places = np.flatnonzero(self.codes[:count] == code)
            if kind == "constant":
                found[places] = detail
            elif kind == "number":
                numbers = self.slots((kind, detail))[places]
                is_numpy = issubclass(detail, np.generic)
                found[places] = np.fromiter(numbers, object) if is_numpy else numbers
            elif kind == "record":
                for place in places:
                    found[place] = make_record(detail[0], *self.slots((kind, detail))[place])
            elif kind == "rows":
                for place in places:
                    found[place] = self.slots((kind, detail))[
                        slice(*self._items.bounds[place:][:2])
                    ]
        return list(found)
