"""`--bench`: times each compiled part of a cell when it is reached, in a copy of the process.

So a part meets its true inputs, and the program itself runs just once.
"""

from __future__ import annotations

import contextlib
import dataclasses
import html
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any

from tracelab.runtime.dispatch.compiled import callee_of, switched_off
from tracelab.runtime.tools import benchmark
from tracelab.runtime.tools.inspection import afresh
from tracelab.runtime.tools.rehearsal import NotRepeatableError, rehearse
from tracelab.runtime.tools.report import Report, change
from tracelab.runtime.tools.rewinding import Rewinder
from tracelab.timeline import Session
from tracelab.timeline.analysis import duration
from tracelab.timeline.records import BenchmarkPart
from tracelab.timeline.reports import printable
from tracelab.timing.clock import untimed

_MOST_CALLS = 16  # Of one part.
_WORTH_SHOWING = 0.01  # Of the plain time of all parts.
# A repeat that is this many times quicker than the first run, and by these seconds, skips work.
_SUSPECT_RATIO, _SUSPECT_SECONDS = 10, 0.05
_REST = "the rest of the cell"
_NOTHING_TIMED = "--bench found nothing to time: call a function, or loop, in this cell."


def _measure(function: Any, args: Any, kwargs: Any, mute: Callable[[], None]) -> Report:
    if type(function) is MethodType:
        function, args = function.__func__, (function.__self__, *args)
    compiled, _ = afresh(function)
    plain = callee_of(compiled).function

    def vet() -> tuple[float, float]:
        mute()
        rewind, modules = Rewinder(compiled, args, kwargs), len(sys.modules)
        with switched_off():
            used, began = time.thread_time(), time.perf_counter()
            plain(*args, **kwargs)
            used, seconds = time.thread_time() - used, time.perf_counter() - began
        rewind()
        return seconds, used if len(sys.modules) == modules else 0.0

    def measure() -> dict[str, Any]:
        mute()
        rewind = Rewinder(compiled, args, kwargs)

        def fresh() -> tuple[Any, ...]:
            rewind()
            return args, kwargs

        report = benchmark.measure(compiled, benchmark.Trials(fresh), first_plain=seconds)
        return vars(report) | {"session": None}

    seconds, used = rehearse(vet, is_guarded=True)
    report = Report(**rehearse(measure))
    if used > report.plain_s * _SUSPECT_RATIO + _SUSPECT_SECONDS:
        raise NotRepeatableError("a repeat skips most of its work, as if a library kept a result")
    return report


def _sum(name: str, reports: list[Report], session: Session) -> Report:
    seconds: defaultdict[BenchmarkPart, float] = defaultdict(float)
    for part in (part for report in reports for part in report.parts):
        seconds[dataclasses.replace(part, seconds=0.0)] += part.seconds
    parts = [dataclasses.replace(part, seconds=total) for part, total in seconds.items()]
    return Report(
        name,
        sum(report.plain_s for report in reports),
        sum(report.compiled_s for report in reports),
        max(report.compile_s for report in reports),
        tuple(sorted(parts, key=lambda part: -part.seconds)),
        sum(report.calls for report in reports),
        session,
        is_rehearsed=True,
    )


class CellBenchmark:
    """`mute` is called in each copy, to stop output that does not go through a file."""

    def __init__(self, session: Session, mute: Callable[[], None]) -> None:
        self._session = session
        self._mute = mute
        self._reports: defaultdict[str, list[Report]] = defaultdict(list)
        self._untimed: dict[str, str] = {}
        self._calls: Counter[str] = Counter()
        self._rest = 0.0

    def count(self, seconds: float) -> None:
        """A statement of the cell has taken this long."""
        self._rest += seconds

    @contextlib.contextmanager
    def apart(self) -> Iterator[None]:
        """This is not the cell's plain code, though it happens within a statement."""
        rest, began = self._rest, time.perf_counter()
        try:
            yield
        finally:
            self._rest = rest - (time.perf_counter() - began)

    def timed(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self.apart():
                self._calls[name] += 1
                if self._calls[name] > _MOST_CALLS:
                    self._untimed.setdefault(name, f"it is called over {_MOST_CALLS} times")
                if name not in self._untimed:
                    try:
                        with untimed():
                            self._reports[name].append(_measure(function, args, kwargs, self._mute))
                    except NotRepeatableError as error:
                        self._untimed[name] = str(error)
                return function(*args, **kwargs)

        return call

    def conclude(self) -> list[object]:
        """What to display. The session gets the figures, if there are some for the whole."""
        timed = [(n, each) for n, each in self._reports.items() if n not in self._untimed]
        parts = [_sum(name, reports, self._session) for name, reports in timed]
        rest = max(self._rest, 0.0)
        whole = None
        if parts and not self._untimed:
            remainder = BenchmarkPart("python", _REST, "", 0, rest)
            plain = Report(_REST, rest, rest, 0.0, (remainder,), 1, self._session)
            whole = _sum("The whole cell", [*parts, plain], self._session)
            whole = dataclasses.replace(whole, compile_s=sum(each.compile_s for each in parts))
            self._session.set_benchmark(whole.as_dict())
        total = sum(part.plain_s for part in parts)
        shown = [part for part in parts if part.plain_s >= _WORTH_SHOWING * total]
        return [*shown, CellReport(whole, parts, rest, self._untimed)]


@dataclasses.dataclass(frozen=True, repr=False)
class CellReport:
    whole: Report | None
    parts: list[Report]
    rest_s: float
    untimed: dict[str, str]

    def _headline(self) -> str:
        if self.whole is not None:
            return f"The whole cell: {change(self.whole.speedup)} when compiled"
        return "--bench has no figure for the whole cell" if self.untimed else _NOTHING_TIMED

    def _rows(self) -> list[tuple[str, ...]]:
        rows = [(p.function, p.plain_s, p.compiled_s, change(p.speedup)) for p in self.parts]
        if self.whole is not None:
            rows.append((_REST, self.rest_s, self.rest_s, "not compiled, timed once"))
            rows.append(("in all", self.whole.plain_s, self.whole.compiled_s, ""))
        cells = [(name, duration(a), duration(b), text) for name, a, b, text in rows]
        return [("", "plain", "compiled", ""), *cells] if rows else []

    def _excuses(self) -> list[str]:
        return [f"--bench could not time {name}: {why}." for name, why in self.untimed.items()]

    def __repr__(self) -> str:
        rows = self._rows()
        width = max((len(row[0]) for row in rows), default=0)
        lines = [f"  {n:<{width}} {a:>9} {b:>9}  {text}".rstrip() for n, a, b, text in rows]
        return printable("\n".join([self._headline(), *lines, *self._excuses()]))

    def _repr_html_(self) -> str:
        def tag(name: str, text: str) -> str:
            return f"<{name}>{html.escape(printable(text))}</{name}>"

        rows = [f"<tr>{''.join(tag('td', cell) for cell in row)}</tr>" for row in self._rows()]
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{tag("b", self._headline())}</p>'
            f"<table>{''.join(rows)}</table>{''.join(tag('p', e) for e in self._excuses())}</div>"
        )
