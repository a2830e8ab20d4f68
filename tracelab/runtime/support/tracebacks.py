"""Keeps tracelab's own frames out of the user's tracebacks."""

from __future__ import annotations

import os
from pathlib import Path
from types import CodeType

from tracelab.guards.script import GENERATED_FILE
from tracelab.settings import config

_OURS = (str(Path(__file__).parents[2]) + os.sep, GENERATED_FILE)
# Compiled calls further in have tidied their own part. In a deep recursion, going over all of it
# again at each level would take seconds.
_TIDIED = 50


def is_our_code(code: CodeType) -> bool:
    return code.co_filename.startswith(_OURS)


def tidy(error: BaseException, skip: int = 0) -> None:
    """Drop the first `skip` entries, and those of tracelab unless `config.verbose` is set."""
    first = BaseException.__traceback__.__get__(error)  # type: ignore[union-attr]
    while first is not None and (
        skip > 0 or (is_our_code(first.tb_frame.f_code) and not config.verbose)
    ):
        first, skip = first.tb_next, skip - 1
    entry = None if config.verbose else first
    kept = 0
    while entry is not None and kept < _TIDIED:
        following = entry.tb_next
        if following is not None and is_our_code(following.tb_frame.f_code):
            entry.tb_next = following.tb_next
        else:
            entry, kept = following, kept + 1
    BaseException.with_traceback(error, first)
