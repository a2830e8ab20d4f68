"""What the user is told when code cannot be captured."""

from __future__ import annotations

import linecache
import sys
import warnings
from types import FrameType

from tracelab.breaks import REGISTRY
from tracelab.errors import GraphBreakError
from tracelab.runtime.support.tracebacks import is_our_code
from tracelab.timeline.masking import secrets_of
from tracelab.timeline.records import BreakRecord
from tracelab.timeline.trace import Trace

_SHOWN_FRAMES = 12


def graph_break_error(record: BreakRecord, trace: Trace) -> GraphBreakError:
    lines = [f"{record.code}: {secrets_of([trace]).in_code(record.reason)}"]
    if len(record.stack) > _SHOWN_FRAMES:
        lines.append(f"  ... {len(record.stack) - _SHOWN_FRAMES} outer frames")
    for function, file, line in record.stack[-_SHOWN_FRAMES:]:
        lines.append(f'  File "{file}", line {line}, in {function}')
        if source := linecache.getline(file, line).strip():
            lines.append(f"    {source}")
    lines += [f"Hint: {record.hint}", f"See {REGISTRY[record.code].link}"]
    return GraphBreakError("\n".join(lines))


def warn(warning: Warning) -> None:
    """Warn at the line that called the compiled function."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and is_our_code(frame.f_code):
        level, frame = level + 1, frame.f_back
    warnings.warn(warning, stacklevel=level)
