"""`benchmark`: was compiling worth it, and where does a compiled call spend its time?"""

from __future__ import annotations

import contextlib
import io
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any

import numpy as np

from tracelab.graph import ops
from tracelab.graph.describe import label_of
from tracelab.graph.ir import Node, Op
from tracelab.graph.stopwatch import Stopwatch, stopwatch
from tracelab.graph.types import ArrayType
from tracelab.runtime.dispatch.compiled import Compiled, callee_of, jit, switched_off, unit_of
from tracelab.runtime.support import recording
from tracelab.runtime.support.tracebacks import tidy
from tracelab.runtime.tools.argument_copies import Copier
from tracelab.runtime.tools.inspection import afresh
from tracelab.runtime.tools.plain import with_plain_helpers
from tracelab.runtime.tools.report import Report
from tracelab.timeline import Session
from tracelab.timeline.records import BenchmarkPart
from tracelab.timeline.verdicts import object_lines

# Plain and compiled calls take turns, so that a busy spell of the machine slows both.
_ROUNDS = 3
_ROUND_SECONDS, _ROUND_CALLS = 0.1, 40
_ENOUGH_SECONDS = 3.0
# Ints and sizes that a call changes turn symbolic, and loops give up stepping, in the first few.
_MOST_WARM_UPS = 4

Place = tuple[str, str, str, int]  # kind, name, file, line


class Trials:
    """`fresh` gives the arguments and the keywords for a call that starts like all the others."""

    def __init__(self, fresh: Callable[[], tuple[Any, ...]]) -> None:
        self._fresh = fresh
        self.count = 0

    def once(self, function: Callable[..., Any]) -> float:
        args, kwargs = self._fresh()
        self.count += 1
        began = time.perf_counter()
        function(*args, **kwargs)
        return time.perf_counter() - began

    def round(self, function: Callable[..., Any]) -> list[float]:
        end = time.perf_counter() + _ROUND_SECONDS
        times = [self.once(function)]
        while len(times) < _ROUND_CALLS and time.perf_counter() < end:
            times.append(self.once(function))
        return times

    def warm_up(self, function: Compiled) -> None:
        for _ in range(_MOST_WARM_UPS):
            known = len(function.session.traces)
            self.once(function)
            traces = function.session.traces
            is_settled = len(traces) == known and not any(trace.is_waiting for trace in traces)
            function.session.wait()  # Else NumPy, or code that is not yet optimised, is timed.
            if is_settled:
                return


class _Nowhere(io.TextIOBase):
    def write(self, text: str) -> int:
        return len(text)


@contextlib.contextmanager
def _unnoticed() -> Iterator[None]:
    """The program goes on with the random numbers and the output that it would have had."""
    numpy_state, python_state = np.random.get_state(legacy=False), random.getstate()
    try:
        with contextlib.redirect_stdout(_Nowhere()):
            yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


def benchmark(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report:
    """Time a call as plain Python and compiled. The report displays itself.

    `fn` is called repeatedly, on copies of its array arguments. What it prints is hidden, and the
    global random state is put back. Its other effects are repeated.
    """
    if isinstance(fn, MethodType):
        return benchmark(fn.__func__, fn.__self__, *args, **kwargs)
    compiled = fn if isinstance(fn, Compiled) else jit(fn)
    try:
        with _unnoticed():
            report = measure(compiled, Trials(Copier(args, kwargs)))
    except BaseException as error:
        tidy(error)
        raise
    for session in recording.audience(compiled.session):
        session.set_benchmark(report.as_dict())
    return report


def measure(compiled: Compiled, trials: Trials, first_plain: float = 0.0) -> Report:
    """`first_plain` is the time of an earlier plain call, which is not repeated if it was long."""
    session = compiled.session
    earlier = {trace: trace.calls for trace in session.traces}
    trials.warm_up(compiled)
    plain = [first_plain] if first_plain > _ENOUGH_SECONDS else []
    native: list[float] = []
    function = with_plain_helpers(callee_of(compiled).function)
    for _ in range(_ROUNDS):
        native += trials.round(compiled)
        session.wait()  # Code may have turned hot only now.
        if first_plain <= _ENOUGH_SECONDS:
            with switched_off():
                plain += trials.round(function)
        if sum(plain) + sum(native) > _ENOUGH_SECONDS:
            break
    # The function may have been compiled long ago. What that took is in the traces that ran.
    used = [trace for trace in session.traces if trace.calls != earlier.get(trace)]
    compile_s = sum(t.tracing_s + sum(kernel.compile_s for kernel in t.kernels) for t in used)
    compiled_s = _typical(native)
    parts = _parts(compiled, trials, compiled_s)
    name = unit_of(compiled).name
    return Report(name, _typical(plain), compiled_s, compile_s, parts, trials.count, session)


def _typical(times: list[float]) -> float:
    """The lower quartile: disturbances only ever add time."""
    quartile = statistics.median_low(sorted(times)[: (len(times) + 1) // 2])
    return max(quartile, time.get_clock_info("perf_counter").resolution)


def _parts(compiled: Compiled, trials: Trials, seconds: float) -> tuple[BenchmarkPart, ...]:
    """Run a twin whose graphs report to a stopwatch. That slows it, so only its shares count."""
    twin, _ = afresh(compiled)
    unit_of(twin).is_private = True
    unit_of(twin).meter.hide()
    watch = Stopwatch()
    token = stopwatch.set(watch)
    try:
        trials.warm_up(twin)
        watch.seconds.clear()
        before = _outside_graphs(twin.session)
        total = sum(trials.round(twin))
    finally:
        stopwatch.reset(token)
    spent = _outside_graphs(twin.session)
    for place, taken in before.items():
        spent[place] -= taken
    # A break's seconds include those of the loop that it hands to the object compiler.
    breaks = {place: taken for place, taken in spent.items() if place[0] == "python" and taken > 0}
    in_breaks = sum(breaks.values())
    handed_over = min(sum(spent.values()) - in_breaks, in_breaks)
    for place, taken in breaks.items():
        spent[place] -= handed_over * taken / in_breaks
    for node, taken in watch.seconds.items():
        if node is not None:
            spent[_place_of(node)] += taken
    unit = unit_of(twin)
    has_graph = any(trace.entry for trace in twin.session.traces)
    rest = "guards, exits and other Python" if has_graph else "the whole function"
    spent["python", rest, unit.file, unit.line] += max(total - sum(spent.values()), 0)
    scale = seconds / (sum(spent.values()) or 1)
    parts = [BenchmarkPart(*place, taken * scale) for place, taken in spent.items() if taken > 0]
    return tuple(sorted(parts, key=lambda part: -part.seconds))


def _outside_graphs(session: Session) -> defaultdict[Place, float]:
    """The seconds so far of breaks, and of the object compiler's code."""
    spent: defaultdict[Place, float] = defaultdict(float)
    snapshot = session.snapshot()
    taken = {place for trace in snapshot.traces for place in object_lines(trace)}
    for each in snapshot.times:
        if each.cause == "kernel" and (where := (each.cause_file, each.cause_line)) in taken:
            spent["kernel", "code on objects", *where] += each.seconds
    for trace in snapshot.traces:
        for record, seconds in zip(trace.breaks, trace.seconds, strict=True):
            place = "python", f"{record.code} {record.title}", record.file, record.line
            spent[place] += seconds
    return spent


def _place_of(node: Node) -> Place:
    where = node.origin.file, node.origin.line
    if node.call.kernel:
        return "kernel", getattr(node.call.owner, "name", None) or label_of(node), *where
    on_arrays = any(
        isinstance(getattr(value, "type", None), ArrayType) for value in (*node.args, *node.results)
    )
    if node.op in ops.CONTROL | ops.LEAVING or not (on_arrays or node.op in (Op.CALL, Op.UFUNC)):
        return "python", "control flow and scalars", *where
    return "library", label_of(node), *where
