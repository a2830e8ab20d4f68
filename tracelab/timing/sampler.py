"""A thread that looks at the stacks of timed threads, for as long as there are any.

It needs the GIL. So it hears of a long call that holds the GIL only as that ends, and a sample
weighs as much as the time since the last. A thread that gives up the GIL of its own accord, as
NumPy does, would be seen only there. Against that, the sampler shortens the switch interval, which
is how long it would have to wait before it may ask for the GIL.
"""

from __future__ import annotations

import _thread
import contextlib
import signal
import sys
from _thread import start_new_thread
from collections.abc import Callable
from time import perf_counter
from typing import Protocol

from tracelab import collector
from tracelab.cpython.snapshots import Stack
from tracelab.cpython.stops import is_in_call
from tracelab.timeline.meters import Account, Spot
from tracelab.timing import stacks

IDLE = Account("", Spot("", 0, "", "python"), None)

_PERIOD = 0.008  # Seconds, on average.
# A function's first samples come faster, so that a short run has some.
_FIRST_PERIOD, _FIRST_SAMPLES = 0.0015, 16
# Later ones come slower, since each costs the program up to half a millisecond.
_LATE_PERIOD, _MANY_SAMPLES = 0.03, 64
_LINGER = 0.05  # Seconds. So often the clocks take over again, or the idle thread ends.
_GOLDEN = 0.618033988749895  # Its multiples spread the periods, which then match no loop's.
# Microseconds. While it waits for the GIL, the thread wakes once in each interval.
_USUAL_INTERVAL, _SHORT_INTERVAL = 5000, 43
# Those that the program has blocked must not be delivered to this thread instead.
_SIGNALS = signal.valid_signals()


class Clocked(Protocol):
    account: Account
    since: float


def _interval() -> int:
    return round(sys.getswitchinterval() * 1e6)


def _set_interval(microseconds: int) -> None:
    sys.setswitchinterval((microseconds + 0.5) / 1e6)  # It rounds down.


class Sampler:
    __slots__ = ("_alarm", "_ended", "_lapses", "_others", "clocks", "is_asleep", "is_hurried")

    def __init__(self) -> None:
        # By thread. A thread's clock goes when the thread does.
        self.clocks: dict[int, Clocked] = {}
        self.is_asleep = True
        self.is_hurried = False
        self._alarm = self._ended = _thread.allocate_lock()
        self._lapses: list[Callable[[], None]] = []  # Each has something timed by the clock again.
        self._others: dict[int, int] = {}  # Where the untimed threads last stood.

    def wake(self) -> None:
        alarm, ended = _thread.allocate_lock(), _thread.allocate_lock()
        alarm.acquire()
        ended.acquire()
        if not self.is_asleep:
            return
        self._alarm, self._ended, self.is_asleep = alarm, ended, False
        try:
            start_new_thread(self._run, (alarm, ended))
        except RuntimeError:  # There are no threads to be had. The clocks work without samples.
            ended.release()

    def take_over(self, hand_back: Callable[[], None]) -> bool:
        """Measure something that the clocks will not, if the thread is there to do it."""
        if self.is_asleep or not self._ended.locked():
            return False
        self._lapses.append(hand_back)
        return True

    def _hand_back(self) -> None:
        lapses, self._lapses = self._lapses, []
        for hand_back in lapses:
            hand_back()

    def stop(self) -> None:
        with contextlib.suppress(RuntimeError):
            self._alarm.release()
        if self._ended.acquire(timeout=1):
            self._ended.release()

    def resume(self) -> None:
        """After `stop`."""
        self.is_asleep = True
        self.relax()
        self._hand_back()
        if self._running():
            self.wake()

    def relax(self) -> None:
        self.is_hurried = False
        if _interval() == _SHORT_INTERVAL:
            _set_interval(_USUAL_INTERVAL)

    def _hurry(self) -> None:
        """An interval that the user has chosen stays."""
        if _interval() == _USUAL_INTERVAL:
            self.is_hurried = True
            _set_interval(_SHORT_INTERVAL)
            if not self._running():  # The call has ended meanwhile.
                self.relax()

    def _is_in_long_kernel(self) -> bool:
        began = perf_counter() - _PERIOD
        clocks = list(self.clocks.values())
        return any(each.account.cause == "kernel" and each.since < began for each in clocks)

    def _running(self) -> list[Account]:
        return [c.account for c in list(self.clocks.values()) if c.account is not IDLE]

    def _run(self, alarm: _thread.LockType, ended: _thread.LockType) -> None:
        try:
            if hasattr(signal, "pthread_sigmask"):
                signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
            self._keep_sampling(alarm)
        except BaseException:
            self._hand_back()  # The clocks go on without samples.
            raise
        finally:
            ended.release()

    def _keep_sampling(self, alarm: _thread.LockType) -> None:
        last = reviewed = perf_counter()
        phase, is_alone = 0.0, False
        while True:
            running = self._running()
            period = self._period(running)
            phase = (phase + _GOLDEN) % 1
            # Threads that compete for the GIL would be slowed by a short interval.
            if (
                is_alone
                and len(running) == 1
                and running[0].meter
                and not self._is_in_long_kernel()
            ):
                self._hurry()
            is_stopped = alarm.acquire(True, period * (0.5 + phase))
            self.relax()
            if is_stopped:
                return
            now = perf_counter()
            # A collection would finalise the user's objects on this thread.
            with collector.paused():
                seen = stacks.of_all_threads(
                    list(self.clocks), for_untimed_calls=bool(self._lapses)
                )
                del seen[_thread.get_ident()]
                has_found = self._sample(seen, now - last, max(period, _PERIOD))
                is_alone = self._are_waiting(seen)
            last = now
            # An untimed call may be a long one, and must be followed to its end.
            if now - reviewed < _LINGER or has_found:
                continue
            latest = max((clock.since for clock in list(self.clocks.values())), default=0.0)
            if latest < reviewed and not self._lapses and not self._running():
                return self.resume()  # A call may have begun just now.
            reviewed = now
            self._hand_back()

    def _period(self, running: list[Account]) -> float:
        fewest = min((each.meter.samples_taken for each in running if each.meter), default=None)
        if fewest is not None and fewest < _FIRST_SAMPLES:
            return _FIRST_PERIOD
        return _PERIOD if self._lapses or (fewest or 0) < _MANY_SAMPLES else _LATE_PERIOD

    def _sample(self, seen: dict[int, Stack], weight: float, period: float) -> bool:
        """Takes the timed threads out of `seen`. Gives whether one is in an untimed call."""
        has_found = False
        for thread, clock in list(self.clocks.items()):
            if (stack := seen.get(thread)) is None:
                continue
            account = clock.account
            if untimed := stacks.untimed_call(stack) if self._lapses else None:
                has_found = True
                untimed.seconds += weight
                account.seconds -= weight
                account = untimed
            # After a delay, the account may be one that has only just begun.
            own = weight if untimed else min(weight, perf_counter() - clock.since + 2 * period)
            if meter := account.meter:
                del seen[thread]
                account.samples[stacks.sample(stack, account.spot, meter.home)] += own
                meter.samples_taken += 1
        return has_found

    def _are_waiting(self, seen: dict[int, Stack]) -> bool:
        places = {thread: stack.places[0] for thread, stack in seen.items()}
        earlier, self._others = self._others, {t: place.offset for t, place in places.items()}
        return all(
            is_in_call(place) and earlier.get(thread, place.offset) == place.offset
            for thread, place in places.items()
        )
