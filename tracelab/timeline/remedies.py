"""Words a blocker's hint for what was seen to happen, with the user's own names."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tracelab.timeline.advice import ADVICE, Advice
from tracelab.timeline.records import BreakRecord, RecompileRecord, TimeRecord
from tracelab.timeline.times import sum_by, totals

_CALLS_OF_LIBRARIES = ("TL010", "TL011", "TL102", "TL103", "TL104", "TL105")
_LONG_CALL = 200e-6  # Beside so many seconds, a break itself is nothing.
_LOOP = re.compile(r"<for (.*?)>|loop \d+ at line")


def _without_example(title: str, hint: str) -> Advice:
    return Advice(title, hint, "", "")


def for_break(record: BreakRecord, hits: int, spent: Sequence[TimeRecord], trial: str) -> Advice:
    """Where a call's own work takes the time, moving the call would gain nothing.

    `trial` says what came of compiling the call's callback, if that was tried.
    """
    usual = Advice(record.title, record.hint, record.before, record.after)
    if trial and record.code in _CALLS_OF_LIBRARIES:
        hint = f"{trial}. Only fewer calls of it, or less work in each, would help."
        return _without_example("A library calls your function", hint)
    if record.code not in _CALLS_OF_LIBRARIES or any(each.cause == "loop" for each in spent):
        return usual
    seconds = totals(spent).running
    callee = "".join(re.findall("`.*?`", record.reason)[:1]) or "the call"
    inner = sum_by(lambda each: each.function, spent)
    inner.pop(record.function, None)
    if inner and sum(inner.values()) > seconds / 3:
        name = max(inner, key=inner.__getitem__).rpartition(".")[2]
        return _without_example(
            "A callback runs as Python",
            f"Much of this time is in `{name}`, which {callee} calls as plain Python. Compile that"
            " function itself with `tracelab.jit`, or have it called less often.",
        )
    if seconds > _LONG_CALL * max(hits, 1):
        return _without_example(
            ADVICE["library"].title,
            f"The time goes to {callee} itself, and not to the break. Only calling it less often,"
            " or on less data, would help.",
        )
    return usual


def for_library_call(is_in_loop: bool, is_refused_kernel: bool) -> Advice:
    usual = ADVICE["library"]
    if is_refused_kernel:
        hint = "NumPy runs these lines instead. Smaller functions give smaller, simpler kernels."
        return _without_example(usual.title, hint)
    hint = "It runs at the library's own speed. Only fewer calls, or less data, would help."
    return usual if is_in_loop else _without_example(usual.title, hint)


def for_fallback(reason: str) -> Advice:
    usual = ADVICE["fallback"]
    if large := re.search(r"(`\w+`) had grown to", reason):
        hint = f"Native integers have 64 bits. Reduce {large[1]} with `%` or `&` on every trip, or"
        return _without_example(usual.title, f"{hint} make it a float.")
    if "too many layouts" in reason:
        hint = "Pass arrays of one layout, for instance through `np.ascontiguousarray`."
        return _without_example(usual.title, hint)
    if "met a case" in reason:
        return _without_example(
            usual.title,
            "A kernel hands back where an integer outgrows 64 bits, an operation would raise, or"
            " an item of a list has another type. Keep integers small with `%` or `&`, and test"
            " for the other cases before the operation.",
        )
    return usual


def changed_name(record: RecompileRecord) -> str:
    if loop := _LOOP.search(record.source):
        return f"`{loop[1]}`" if loop[1] else "the loop's item"
    name = re.sub(r"\.(dtype|shape|ndim)(\[\d+\])?$", "", record.source)
    return f"`{re.sub(r'^(?:len|type)[(](.*)[)]$', lambda match: match[1], name)}`"


def for_recompile(record: RecompileRecord, break_line: int | None) -> Advice:
    """`break_line` is that of the break after which the code was compiled again, if it was."""
    usual, name, source = ADVICE["recompile"], changed_name(record), record.source
    is_int = all(re.fullmatch(r"-?\d+", text) for text in (record.expected, record.actual))
    is_shape = ".shape" in source and _rank(record.expected) == _rank(record.actual)
    if _LOOP.search(source):
        hint = f"After the break at line {break_line}, the rest of the loop is compiled for each"
        hint += f" value of {name} that is not a number or an array. Move that break out of it."
    elif source.endswith(".dtype"):
        hint = f"Each dtype is compiled once. If one would do, convert {name} with `astype` first."
    elif source.endswith((".ndim", ".shape")) and not is_shape:
        hint = f"Each number of dimensions is compiled once. Give {name} the same on every call."
    elif "has type" in record.check:
        hint = f"Each type is compiled once. Convert {name} to one of them before the call."
    elif source.startswith("len("):
        hint = f"Each length of {name} is compiled once. An array can have any length."
    elif is_shape or is_int:
        hint = f"{name} was taken to be constant until it changed. With `dynamic=True`, sizes and"
        return usual._replace(hint=f"{hint} ints are inputs from the first call on.")
    else:
        hint = f"The code is compiled for each case of {name}. Keep it the same from call to call,"
        hint += " or pass what varies as a number or an array."
    return _without_example(usual.title, hint)


def _rank(shape: str) -> int:
    return len(re.findall(r"[^(), ]+", shape))
