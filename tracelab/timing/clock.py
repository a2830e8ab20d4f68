"""Each thread's clock charges all time to one account, and is switched where the work changes.

A switch takes a tenth of a microsecond, which the smallest calls would feel. So whatever runs very
often is left to the sampler for a while.
"""

from __future__ import annotations

import functools
import math
import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from time import perf_counter
from typing import Any

from tracelab.timeline.meters import Account, Spot
from tracelab.timing.sampler import IDLE, Sampler
from tracelab.timing.stacks import boundary

_REVIEW, _OFTEN = 64, 50e-6  # Every so many calls: are they less than these seconds apart?


class Clock:
    __slots__ = ("account", "since")

    def __init__(self) -> None:
        self.account = IDLE
        self.since = perf_counter()

    def switch(self, account: Account) -> None:
        now = perf_counter()
        self.account.seconds += now - self.since
        self.account, self.since = account, now

    def start(self, account: Account, rate: Rate | None = None) -> Account:
        """Switch, where no account may have been running. Gives the one that was."""
        if _sampler.is_asleep:
            _sampler.wake()
        outer, now = self.account, perf_counter()
        outer.seconds += now - self.since
        if rate:
            rate.left -= 1
            if rate.left <= 0:
                rate.review(now)
        self.account, self.since = account, now
        return outer

    def stopped(self, account: Account) -> None:
        """Charge the account that the caller has just replaced by the one before `start`.

        The caller does that itself: Ctrl-C may cut this call short, and the clock would run on.
        """
        now = perf_counter()
        account.seconds += now - self.since
        self.since = now
        if _sampler.is_hurried and self.account is IDLE:
            _sampler.relax()


class _Registration:
    """It dies with its thread."""

    def __init__(self, clock: Clock) -> None:
        self._thread, self._clock, self._clocks = threading.get_ident(), clock, _sampler.clocks
        self._clocks[self._thread] = clock

    def __del__(self) -> None:
        if self._clocks.get(self._thread) is self._clock:
            del self._clocks[self._thread]


class _Local(threading.local):
    def __init__(self) -> None:
        self.clock = Clock()
        self.registration = _Registration(self.clock)


_sampler = Sampler()
local = _Local()


def settle() -> None:
    """Bring the running accounts of all threads up to date."""
    for clock in list(_sampler.clocks.values()):
        now = perf_counter()
        clock.account.seconds += now - clock.since
        clock.since = now


class Running:
    """A `with` block whose time goes to an account."""

    def __init__(self, account: Account) -> None:
        self._account = account

    def __enter__(self) -> None:
        self._clock = local.clock
        self._outer = self._clock.start(self._account)

    def __exit__(self, *exception: object) -> None:
        clock = self._clock
        inner, clock.account = clock.account, self._outer
        clock.stopped(inner)


def untimed() -> Running:
    """For a block that is no part of the program, within one that is."""
    return Running(IDLE)


def compiling(file: str, line: int, function: str = "") -> AbstractContextManager[None]:
    """For a block in which the program waits for the compiler."""
    meter, spot = local.clock.account.meter, Spot(file, line, function, "compile")
    return Running(meter.account("compile", spot)) if meter else nullcontext()


class Rate:
    """Tells whether something runs too often to be timed. The sampler ends that after a while."""

    __slots__ = ("_on_change", "_since", "is_high", "left")

    def __init__(self, on_change: Callable[[bool], None] | None = None) -> None:
        self.is_high = False
        self._on_change = on_change
        self.left = 0  # Starts of the clock, until the next review.
        self._since = -math.inf

    def review(self, now: float) -> None:
        since, self._since, self.left = self._since, now, _REVIEW
        if now - since < _REVIEW * _OFTEN and _sampler.take_over(self.reset):
            self._set(True)

    def reset(self) -> None:
        self.left, self._since = 0, -math.inf
        self._set(False)

    def _set(self, is_high: bool) -> None:
        self.is_high = is_high
        if self._on_change:
            self._on_change(is_high)


def timed(
    cause: str, spot: Spot, function: Callable[..., Any], rate: Rate | None = None
) -> Callable[..., Any]:
    """`function` with an account of its own, in the meter of the compiled call that runs it."""
    account: Account | None = None

    @boundary
    def run(*args: Any) -> Any:
        nonlocal account
        clock = local.clock
        outer = clock.account
        if account is None:
            if outer.meter is None:
                return function(*args)
            account = outer.meter.account(cause, spot)
        try:
            clock.start(account, rate)
            return function(*args)
        finally:
            inner, clock.account = clock.account, outer
            clock.stopped(inner)

    return run


def timed_while_rare(
    cause: str, spot: Spot, function: Callable[..., Any], *bound: Any
) -> Callable[..., Any]:
    """A partial of `function` that is `timed`, for work that the sampler can tell by the stack."""

    def aim(is_often: bool) -> None:
        # In place, since callers hold it.
        target = function if is_often else measured
        run.__setstate__((target, run.args, run.keywords, None))  # type: ignore[attr-defined]

    measured = timed(cause, spot, function, Rate(aim))
    run = functools.partial(measured, *bound)
    return run


def _after_fork() -> None:
    clock = local.clock
    clock.since = perf_counter()
    _sampler.clocks.clear()
    _sampler.clocks[threading.get_ident()] = clock
    _sampler.resume()


if hasattr(os, "register_at_fork"):
    # Python warns of a fork in a process that has other threads.
    os.register_at_fork(
        before=_sampler.stop, after_in_parent=_sampler.resume, after_in_child=_after_fork
    )
