"""The built front end, whose sources are in `extension/`."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from tracelab.errors import TracelabError

_STATIC = Path(__file__).with_name("static")


@cache
def asset(name: str) -> bytes:
    try:
        return (_STATIC / name).read_bytes()
    except FileNotFoundError:
        raise TracelabError(
            f"the explorer has not been built ({name} is missing): run `pip install -e .` in the"
            " checkout"
        ) from None
