"""How a graph works on the items of real lists and tuples. Kernels do each of these natively."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def item_or(items: Any, index: int, blank: Any) -> tuple[bool, Any]:
    """Whether the item is of the class of `blank`, and then the item, or else `blank`."""
    item = items[index]
    return (True, item) if type(item) is type(blank) else (False, blank)


def holds_at(items: list[Any], index: int, expected: object) -> bool:
    return items[index] is expected


def place_among(keys: tuple[str, ...], key: str) -> int:
    return keys.index(key)


def write_by(writer: Callable[[int, Any], None], index: int, item: Any) -> None:
    """Into a sequence that kernels never read, so a native loop can have Python do it."""
    writer(index, item)


# Each by the name of what it does. An index is a Python int, and `pop` takes none.
ACCESSES = {
    id(len): "length",
    id(list.__getitem__): "read",
    id(tuple.__getitem__): "read",
    id(item_or): "read_or",
    id(list.__setitem__): "write",
    id(list.append): "append",
    id(list.pop): "pop",
}
