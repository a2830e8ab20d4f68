"""When to compile, wait, give up and try again. It only chooses between ways to the same result.

One idea runs through it: spend on code in proportion to the time that the code has been seen to
take. So what runs once and briefly loses little, and what proves hot is compiled in the end.
"""

from __future__ import annotations

import math
import time
import weakref
from collections.abc import Sequence

# Tracing, with `background=True`. All these are seconds of the tracing thread's processor time.

_FREE = 0.04  # What a function may spend before it has run at all.
_FREE_WHILE_RECORDED = 0.5  # And each recording, such as a cell's: there the trace is wanted too.
_LEAST = 0.02  # With less, an attempt would only be wasted.
_SHARE = 0.08  # Of the time that passes.
_LONG_CALL, _SHARE_OF_LONG_CALL = 1.0, 0.4  # Such a call is likely to go on for as long again.
# A call that one can notice is likely to be followed by more, once there is a second.
_NOTICED_CALL, _BONUS_FACTOR, _MOST_BONUS = 0.03, 8.0, 0.9
_RETRY_FACTOR, _RETRY_EXTRA = 2.0, 0.15
# A function gets this far on any machine, so a small one is always traced. A trace counts as some.
_FIRST_STEPS, _STEPS_OF_A_TRACE = 400, 30
# The most that tracing is charged. Anything beyond is an import or a check that is made only once.
_START_SECONDS, _STEP_SECONDS = 0.01, 0.0004

_spent_while: weakref.WeakKeyDictionary[object, float] = weakref.WeakKeyDictionary()


class PostponedError(Exception):
    """A trace has used up its allowance."""


class Attempt:
    """One trace, which may take so many `seconds`."""

    def __init__(self, seconds: float, recordings: Sequence[object], least_steps: int) -> None:
        self.recordings = recordings
        self._seconds, self._least_steps = seconds, least_steps
        self._began, self.steps = time.thread_time(), 0

    @property
    def spent(self) -> float:
        return min(time.thread_time() - self._began, _START_SECONDS + self.steps * _STEP_SECONDS)

    def reach(self, steps: int) -> None:
        self.steps = steps
        if steps > self._least_steps and self.spent > self._seconds:
            raise PostponedError


class Allowance:
    """What one function may spend on tracing. Running as plain Python earns more."""

    def __init__(self) -> None:
        self._balance = _FREE
        self._needs = _LEAST
        self._needs_at: dict[object, float] = {}  # The places from which a trace was put off.
        self._steps_left = _FIRST_STEPS
        self._looked = time.monotonic()
        self._has_had_bonus = False

    def earn(self, seconds: float, in_this_call: float) -> None:
        """The last `seconds`, of those `in_this_call`, were spent waiting for a trace."""
        late = min(max(in_this_call - _LONG_CALL, 0.0), seconds)
        self._balance += (seconds - late) * _SHARE + late * _SHARE_OF_LONG_CALL
        self._looked = time.monotonic()

    def end_call(self, seconds: float) -> None:
        """A whole call has waited so long for a trace. The next may have much more."""
        if seconds < _NOTICED_CALL:
            return
        bonus = 0.0 if self._has_had_bonus else min(seconds * _BONUS_FACTOR, _MOST_BONUS)
        self._balance += max(bonus, seconds * _SHARE_OF_LONG_CALL)
        self._has_had_bonus = True

    def grant(self, place: object, recordings: Sequence[object]) -> Attempt | None:
        now = time.monotonic()
        refilled = min(self._balance + (now - self._looked) * _SHARE, _FREE)
        self._balance, self._looked = max(self._balance, refilled), now
        seconds = self._balance + _left_for(recordings)
        if self._steps_left <= 0 and seconds < max(self._needs, self._needs_at.get(place, 0.0)):
            return None
        return Attempt(seconds, recordings, self._steps_left)

    def settle(self, place: object, attempt: Attempt, *, is_finished: bool) -> None:
        """A trace that was put off gets more than twice as much next time, so little is wasted."""
        spent = attempt.spent
        self._steps_left -= attempt.steps + _STEPS_OF_A_TRACE
        covered = min(spent, _left_for(attempt.recordings))
        for recording in attempt.recordings:
            _spent_while[recording] = _spent_while.get(recording, 0.0) + covered
        self._balance = max(self._balance - (spent - covered), -_FREE)
        self._needs = _LEAST if is_finished else spent * _RETRY_FACTOR + _RETRY_EXTRA
        self._needs_at[place] = self._needs


def _left_for(recordings: Sequence[object]) -> float:
    least = min((_spent_while.get(each, 0.0) for each in recordings), default=math.inf)
    return max(_FREE_WHILE_RECORDED - least, 0.0)


# Code that waits for a trace is stopped at its loops, and on the way there at this many calls.
CALLS_LOOKED_INTO = 24
# After so many calls in a row that were over in this time, it is not stopped at all.
BRIEF_CALLS, BRIEF_SECONDS = 50, 0.005


# Tracing in any mode.

MOST_SECONDS_IN_LOOPS = 5  # Each break in a nest of loops leads to a trace of the whole nest.
# A function's entries, over all the places where it resumes, in multiples of `recompile_limit`.
OVERALL_LIMIT = 64
IDLE_WEIGHT = 8  # One that computes nothing counts so many times, since tracing more seldom pays.


# Breaks that do not pay. Losses are in microseconds, as in `runtime/support/costs.py`.

MOST_DEBT = 400.0  # Of one loop, before it is looked at.
MOST_LOSS, REST_SECONDS = 5000.0, 0.25  # Of a function, before it runs plainly for a while.
PASSES_TIMED = 8  # The quickest counts, since a busy machine only ever adds time.
_NOTICEABLE = 0.1


def is_noticeable(loss: float, seconds: float) -> bool:
    """Whether the clock agrees that an estimated loss matters."""
    return loss > seconds * 1e6 * _NOTICEABLE


# Kernels in the background.

_LOWERING_SECONDS = 0.001  # For each node: what the program's own thread loses to the GIL.
_LOADING_SECONDS = 0.1  # The first kernel of a process also imports the passes.
_PAYBACK = 2.0
# A loop that has run for so long asks for a kernel of its own. An inner one is slower to ask, since
# the loop around it takes it along at its next trip.
_LONG_LOOP, _LONG_INNER_LOOP = 0.03, 0.25
_IDLE_SHARE = 0.02


def is_worth_compiling(seconds_in_numpy: float, nodes: int, *, is_first: bool) -> bool:
    """Whether to take time from a running program for a kernel that it has done without."""
    return seconds_in_numpy > _PAYBACK * (nodes * _LOWERING_SECONDS + is_first * _LOADING_SECONDS)


def is_long_loop(seconds: float, *, is_inner: bool) -> bool:
    return seconds > (_LONG_INNER_LOOP if is_inner else _LONG_LOOP)


def is_idle(processor_seconds: float, seconds: float) -> bool:
    """Whether the program has left the processor alone, so that compiling costs it nothing."""
    return processor_seconds < seconds * _IDLE_SHARE


# Kernels that do not pay.

MOST_VARIANTS = 12
RACE_CALL = 200  # By then, a few runs against NumPy cost little in comparison.
_MOST_FAILURES = 8


def fails_too_often(failures: int, calls: int) -> bool:
    return failures >= _MOST_FAILURES and failures * 2 > calls


# Callbacks.

_FEWEST_CALLS, _HOT_SECONDS = 4, 0.002
_QUICKEST_COMPILED_CALL = 1e-6
_TRIAL_CALLS, _MARGIN = 24, 0.9


def is_hot_callback(calls: int, seconds: float, *, is_eager: bool) -> bool:
    """`is_eager` is for a caller that waits for its own compiling, and a library that iterates."""
    return calls >= _FEWEST_CALLS and (is_eager or seconds > _HOT_SECONDS)


def may_gain_as_callback(plain_seconds: float) -> bool:
    return plain_seconds > _QUICKEST_COMPILED_CALL


def wins_as_callback(calls: int, seconds: float, plain_seconds: float) -> bool | None:
    """Given the quickest call of each kind. None while it is too early to say that it loses."""
    if calls >= _FEWEST_CALLS and seconds < plain_seconds * _MARGIN:
        return True
    return False if calls >= _TRIAL_CALLS else None


# The object compiler. Its interpreter takes a few microseconds for an instruction.

HOT_INSTRUCTIONS = 12_000  # After these, code is compiled.
_MOST_BREAKS, _MOST_TRACES_IN_LOOPS, _MOST_RESTARTS = 200, 4, 4
MOST_INLINED = 600  # Instructions in one unit.
EXIT_COST = 40  # In interpreted instructions.
FAILED_BETS = 3  # After these, an instruction whose profile explains nothing is compiled generally.
COASTED_TRIPS, HOT_SECONDS = 500, 1.0
_INSTRUCTIONS_PER_SECOND = 300_000
_EARLY_VERSIONS, _FEW_INSTRUCTIONS = 4, 200
# A function waits for LLVM to optimise so many characters of code, at about 3 s for a million. The
# rest is optimised in the background, once nothing has been compiled for so many seconds.
OPTIMISED_AT_ONCE, SETTLING_SECONDS = 120_000, 0.3


def is_tiresome(breaks: int, traces_in_loops: int, restarts: int) -> bool:
    """Whether a call has cost the tracer so much that it is handed over, unless it has arrays."""
    if restarts >= _MOST_RESTARTS:
        return True
    return breaks % (4 if traces_in_loops >= _MOST_TRACES_IN_LOOPS else _MOST_BREAKS) == 0


def is_due(instructions: int, *, is_preferred: bool) -> bool:
    """An outer loop is preferred, since its code takes the inner ones along."""
    return instructions > HOT_INSTRUCTIONS * (1 if is_preferred else 2)


def has_lost_enough(
    lost: int, compile_seconds: float, version: int, is_between_calls: bool
) -> bool:
    if is_between_calls and version <= _EARLY_VERSIONS:
        return lost > min(_FEW_INSTRUCTIONS, HOT_INSTRUCTIONS)
    price = min(compile_seconds * _INSTRUCTIONS_PER_SECOND / 4, HOT_INSTRUCTIONS * 4 * version)
    return lost > max(HOT_INSTRUCTIONS, price)


def is_hopeless(lost: int, seconds: float) -> bool:
    """Whether exits that no new version would avoid take more time than native code can save."""
    return lost > max(seconds * _INSTRUCTIONS_PER_SECOND / 4, _FEW_INSTRUCTIONS * EXIT_COST)


def is_mostly_python(in_breaks: float, seconds: float) -> bool:
    """Of a call: whether CPython has had so much of it that the next had better be handed over."""
    return in_breaks > max(_LONG_LOOP / 3, seconds / 4)


def array_weight(size: int) -> float:
    """Operations on arrays that weigh 1 in all are better left to the tracer."""
    return (1 + size / 1000) / 64
