"""The code of the functions, classes and comprehensions inside other code."""

from __future__ import annotations

from collections.abc import Iterator
from types import CodeType


def with_nested(code: CodeType) -> Iterator[CodeType]:
    """The code itself, and then all that is defined in it, at any depth."""
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from with_nested(constant)
