"""When to compile, wait, give up and try again. It only chooses between ways to the same result.

One idea runs through it: spend on code in proportion to the time that the code has been seen to
take. So what runs once and briefly loses little, and what proves hot is compiled in the end.
"""

from __future__ import annotations

# Kernels in the background.

_LOWERING_SECONDS = 0.001  # For each node: what the program's own thread loses to the GIL.
_LOADING_SECONDS = 0.1  # The first kernel of a process also imports the passes.
_PAYBACK = 2.0
# A loop that has run for so long asks for a kernel of its own. An inner one is slower to ask, since
# the loop around it takes it along at its next trip.
_LONG_LOOP, _LONG_INNER_LOOP = 0.03, 0.25
_IDLE_SHARE = 0.05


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
