"""Pickles name modules. Those that a release's pickles name stay importable after a move."""

from __future__ import annotations

import sys

_MOVED = {
    "tracelab.runtime.compiled": "dispatch.compiled",
    "tracelab.runtime.inspection": "tools.inspection",
    "tracelab.runtime.packages": "aot.packages",
    "tracelab.runtime.recording": "support.recording",
    "tracelab.runtime.report": "tools.report",
    "tracelab.runtime.timing": "tools.benchmark",
}


def keep_old_names() -> None:
    for old, new in _MOVED.items():
        sys.modules[old] = sys.modules[f"tracelab.runtime.{new}"]
