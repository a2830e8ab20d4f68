"""What `benchmark` returns."""

from __future__ import annotations

import dataclasses
import html
import math
from dataclasses import dataclass
from typing import Any

from tracelab.timeline import Session, front_end
from tracelab.timeline.analysis import duration, plural
from tracelab.timeline.console import for_console
from tracelab.timeline.records import BenchmarkPart
from tracelab.timeline.reports import place, printable

_SHOWN_PARTS = 12
_COLOURS = {"kernel": "#2e9e5b", "library": "#3b82c4", "python": "#d98324", "plain": "#8a8f98"}
_CELL = '<td style="text-align:{};padding:1px 8px">{}</td>'


def change(speedup: float) -> str:
    return f"{speedup:,.1f}x faster" if speedup >= 1 else f"{1 / speedup:,.1f}x slower"


@dataclass(frozen=True, repr=False)
class Report:
    """Seconds for a plain and a compiled call, and the `parts` of the latter, largest first."""

    function: str
    plain_s: float
    compiled_s: float
    compile_s: float
    parts: tuple[BenchmarkPart, ...]
    calls: int
    session: Session
    is_rehearsed: bool = False  # The calls were made in a copy of the process.

    @property
    def speedup(self) -> float:
        return self.plain_s / self.compiled_s

    @property
    def break_even_calls(self) -> int | None:
        """After how many calls compiling has paid for itself. None if it never does."""
        saving = self.plain_s - self.compiled_s
        return max(math.ceil(self.compile_s / saving), 1) if saving > 0 else None

    def as_dict(self) -> dict[str, Any]:
        names = ("function", "plain_s", "compiled_s", "compile_s", "speedup", "break_even_calls")
        parts = [dataclasses.asdict(part) for part in self.parts]
        return {**{name: getattr(self, name) for name in names}, "parts": parts}

    def _headline(self) -> str:
        return f"{self.function}: {change(self.speedup)} when compiled"

    def _payoff(self) -> str:
        calls = self.break_even_calls
        end = "never breaks even" if calls is None else f"breaks even after {plural(calls, 'call')}"
        return f"Compiling took {duration(self.compile_s)} and {end}."

    def _method(self) -> str:
        if self.is_rehearsed:
            return (
                f"It was called repeatedly ({self.calls:,} times) in a copy of the process, each"
                " time from the same state, and then once for real."
            )
        return (
            f"The function was called repeatedly ({self.calls:,} times), on copies of its array"
            " arguments and with its printed output hidden. Any other effect was repeated too."
        )

    def _rows(self) -> list[tuple[str, str, float]]:
        """The kind, description and seconds of each part that is shown."""
        rows = []
        for part in self.parts[:_SHOWN_PARTS]:
            cells = front_end.current.cell_numbers([part.file])
            where = f" ({place(part.file, part.line, cells)})" if part.file else ""
            rows.append((part.kind, part.name + where, part.seconds))
        if rest := self.parts[_SHOWN_PARTS:]:
            rows.append(("", plural(len(rest), "smaller part"), sum(p.seconds for p in rest)))
        return rows

    def __repr__(self) -> str:
        lines = [
            self._headline(),
            f"  plain    {duration(self.plain_s):>9}",
            f"  compiled {duration(self.compiled_s):>9}",
        ]
        for kind, text, seconds in self._rows():
            share = seconds / self.compiled_s
            lines.append(f"    {kind:<7}{duration(seconds):>9} {share:>4.0%}  {text}")
        return for_console(printable("\n".join([*lines, self._payoff(), self._method()])))

    def _repr_html_(self) -> str:
        longest = max(self.plain_s, self.compiled_s)

        def row(label: str, tone: str, text: str, seconds: float) -> str:
            style = f"height:10px;width:{max(200 * seconds / longest, 1):.0f}px"
            bar = f'<div style="{style};background:{_COLOURS.get(tone, "#8a8f98")}"></div>'
            cells = [("left", label), ("right", duration(seconds)), ("left", bar)]
            cells.append(("left", html.escape(printable(text))))
            return f"<tr>{''.join(_CELL.format(*cell) for cell in cells)}</tr>"

        tone = "kernel" if self.speedup >= 1 else "python"
        rows = [row("plain", "plain", "", self.plain_s), row("compiled", tone, "", self.compiled_s)]
        rows += [row(f"&emsp;{kind}", kind, text, seconds) for kind, text, seconds in self._rows()]
        # The classes keep MathJax from reading a `$` in a name.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><b>{html.escape(printable(self._headline()))}.</b> {self._payoff()}</p>"
            f"<table>{''.join(rows)}</table><p><small>{self._method()}</small></p></div>"
        )
