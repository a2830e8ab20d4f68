"""Gives units their machine code: optimised at once, or quickly now and optimised later.

A program on objects goes through many versions before its profile settles, and LLVM's passes would
take thirty times as long as the rest. Both kinds of code give the same results.
"""

from __future__ import annotations

import functools
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from tracelab import backlog, policy
from tracelab.backend.machine.budget import TimeLimitError
from tracelab.backend.machine.process import CompilerError
from tracelab.runtime.objects import report
from tracelab.runtime.objects.native import Native


class Linker:
    def __init__(self, on_exit: Callable[[Native, list[Any]], Any]) -> None:
        self._on_exit = on_exit
        self._allowance = policy.OPTIMISED_AT_ONCE
        self._tasks = weakref.WeakSet[backlog.Task]()

    def link(self, natives: Sequence[Native]) -> None:
        for native in natives:
            self.put_off()
            size = 0 if native.is_stored() else len(native.module.functions)
            is_quick = size > self._allowance
            self._allowance -= 0 if is_quick else size
            self._link(native, is_quick=is_quick)
        for native in natives:
            if native.is_quick:
                native.task = task = backlog.Task(functools.partial(self._optimise, native), 0)
                task.seconds_in_numpy = policy.HOT_SECONDS / 2  # New versions come first.
                native.trace.expect(task)
                self._tasks.add(task)
                self.put_off()
                backlog.add(task)

    def put_off(self) -> None:
        """More versions are likely to follow, and they would have to wait for the compiler."""
        for task in list(self._tasks):
            task.not_before = time.monotonic() + policy.SETTLING_SECONDS

    def _link(self, native: Native, *, is_quick: bool) -> None:
        native.link(functools.partial(self._on_exit, native), is_quick=is_quick)
        report.describe_kernel(native)
        native.trace.announce()

    def _optimise(self, native: Native) -> None:
        try:
            self._link(native, is_quick=False)
        except (TimeLimitError, CompilerError) as error:
            report.describe_kernel(native, f"it could not be optimised: {error}")
