"""The registry of graph breaks. Messages, the explorer and the docs page all come from it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

REGISTRY: dict[str, BreakKind] = {}
# In a hint: the user's name for what the instruction works on, or else these words.
_SUBJECT = re.compile(r"\{subject:(.*?)\}")


class Case(NamedTuple):
    """Advice for one cause among those of a kind.

    `pattern` is searched in the reason, followed by a line such as `item: df.iloc`: what the
    instruction does (item, attribute, call or loop), and to what.
    """

    pattern: str
    hint: str
    before: str = ""
    after: str = ""


@dataclass(frozen=True)
class BreakKind:
    """One cause of a graph break. Its code never changes or gets reused.

    `before` and `after` are modules that define `f(x)` for a float64 vector `x`, with `np` and
    `tracelab` imported. `before` breaks for this cause; `after` follows the hint and is whole.
    """

    code: str
    title: str
    reason: str  # A format string, filled from the details of an `Unsupported`.
    hint: str
    before: str
    after: str
    cases: tuple[Case, ...] = ()  # The first that fits takes the place of the hint and examples.

    def __post_init__(self) -> None:
        if REGISTRY.setdefault(self.code, self) is not self:
            raise ValueError(f"break code {self.code} is declared twice")

    def advice(self, reason: str, action: str = "", subject: str = "") -> tuple[str, str, str]:
        """The hint and the two examples for one break."""
        facts = f"{reason}\n{action}: {subject}"
        found = next((case for case in self.cases if re.search(case.pattern, facts)), self)
        return worded(found.hint, subject), found.before, found.after

    @property
    def link(self) -> str:
        return f"docs/graph-breaks.md#{self.code.lower()}"


def worded(hint: str, subject: str = "") -> str:
    name = re.sub(r"\.(i?loc|i?at)$", "", subject)
    return _SUBJECT.sub(lambda match: f"`{name}`" if name else match[1], hint)


class Unsupported(Exception):  # noqa: N818 - it is control flow, and never reaches users
    """The current instruction cannot be captured, so CPython has to run it."""

    def __init__(self, kind: BreakKind, **details: object) -> None:
        self.kind = kind
        self.reason = kind.reason.format(**details)
        super().__init__(self.reason)
