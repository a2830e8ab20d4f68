"""Graph breaks and failures, from Dynamo's exceptions to the step at which they began."""

from __future__ import annotations

import re
import textwrap
from typing import Any, NamedTuple

from torch._dynamo import exc

from tracelab.dynamo.steps import Attempt, Frame
from tracelab.dynamo.values import brief, is_lazy, items_of, realised
from tracelab.timeline import environ
from tracelab.timeline.history import shorten
from tracelab.timeline.records import BreakRecord
from tracelab.timeline.trace import Trace, message_text

_CHAINED = "*** While handling this graph break, another graph break occurred: ***"
_PART = re.compile(r"^ +(Explanation|Hint|Developer debug context|For more details\b.*?): ", re.M)
_NUMBER = re.compile(r"/gb(\d+)\.html")
_SHOWN_KEYS = 50


class Message(NamedTuple):
    code: str
    title: str
    explanation: str
    hints: list[str]
    context: str


def _message(text: str) -> Message:
    head, *rest = _PART.split(text.strip())
    parts = [(name, _unindented(body)) for name, body in zip(rest[::2], rest[1::2], strict=True)]
    title, _, more = head.strip().partition("\n")
    number = _NUMBER.search(text)
    return Message(
        code=f"GB{number[1]}" if number else "GB",
        title=shorten(title),
        explanation=dict(parts).get("Explanation") or more.strip() or title,
        hints=[body for name, body in parts if name == "Hint"],
        context=dict(parts).get("Developer debug context", ""),
    )


def _unindented(text: str) -> str:
    first, _, rest = text.partition("\n")
    return f"{first}\n{textwrap.dedent(rest)}".strip()


def messages(error: BaseException) -> list[Message]:
    """The break, and then those that Dynamo met while it handled that."""
    return [_message(part) for part in str(vars(error).get("msg", error)).split(_CHAINED)]


class Site(NamedTuple):
    """A step, and its frames as they stood then."""

    step: int
    stack: tuple[tuple[str, str, int], ...]
    users: tuple[str, str, int]

    @classmethod
    def of(cls, frame: Frame) -> Site:
        stack = [(each.code.qualname, each.code.file, each.line) for each in frame.chain()]
        return cls(frame.step, tuple(stack), stack[frame.chain().index(frame.users())])


class Raised(NamedTuple):
    """An exception of the traced program."""

    tracker: Any
    site: Site
    type: str
    message: str
    details: dict[str, str]


def raised_in(trace: Trace, attempt: Attempt, frame: Frame, tracker: Any) -> Raised:
    value = trace.values[attempt.values.number(tracker)]
    fields = vars(realised(tracker))
    inner = fields.get("exc_vt") or fields.get("_base_vt")  # Of an exception class of the user's.
    arguments = (vars(inner) if inner else fields).get("args", ())
    message = ", ".join(map(brief, arguments))
    details = _lookup(trace, attempt, frame) if value.type == "KeyError" else {}
    return Raised(tracker, Site.of(frame), value.type, message, details)


def _lookup(trace: Trace, attempt: Attempt, frame: Frame) -> dict[str, str]:
    _, opname, argument, _ = frame.code.instructions[frame.instruction]
    if not (opname in ("BINARY_SUBSCR", "DELETE_SUBSCR") or argument == "[]"):
        return {}
    container, key = map(realised, frame.stack[-2:])
    details = {"key": brief(key)}
    if not is_lazy(container) and type(items := items_of(container)) is dict:
        more = f", … ({len(items):,} in all)" * (len(items) > _SHOWN_KEYS)
        details["keys"] = (", ".join(map(brief, list(items)[:_SHOWN_KEYS])) or "none") + more
    holders = [
        f"{name} (closure of {trace.cells[number].scope})"
        for live in reversed(frame.chain())
        for name, (cell, number) in live.cells.items()
        if realised(attempt.content(cell)) is container
    ]
    holders += [
        f"{name} (local of {frame.code.qualname})"
        for name, tracker in frame.held.items()
        if realised(tracker) is container
    ]
    source = next(iter(holders), trace.values[attempt.values.number(container)].source)
    return details | ({"source": source} if source else {})


def first_cause(error: BaseException) -> BaseException:
    """The break that Dynamo was handling when it raised this one, and so on."""
    while isinstance(error, exc.Unsupported | exc.FailOnRecompileLimitHit):
        inner = error.__cause__ or error.__context__
        is_chained = isinstance(inner, exc.Unsupported) and _CHAINED in str(error)
        if inner is None or not (is_chained or inner is error.__cause__):
            break
        error = inner
    return error


def site_of(error: BaseException, attempt: Attempt) -> Site | None:
    """The step of the innermost translator that the exception came through."""
    frame, entry = None, first_cause(error).__traceback__
    while entry is not None:
        if entry.tb_frame.f_code.co_name == "step":
            frame = attempt.frames.get(id(entry.tb_frame.f_locals.get("self")), frame)
        entry = entry.tb_next
    frame = frame or attempt.current
    return Site.of(frame) if frame else None


def break_record(error: BaseException, site: Site) -> BreakRecord:
    first, *later = messages(error)
    reasons = [first.explanation]
    reasons += [f"Then {each.code}, {each.title}: {each.explanation}" for each in later]
    hints = dict.fromkeys(hint for each in (first, *later) for hint in each.hints)
    function, file, line = site.users
    return BreakRecord(
        code=first.code,
        title=first.title,
        reason=message_text("\n".join(reasons)),
        # tracelab's own hints are fixed texts, so nothing later looks for secrets in one.
        hint=environ.secrets().in_message(message_text("\n".join(hints))),
        before="",
        after="",
        function=function,
        file=file,
        line=line,
        step=site.step,
        depth=len(site.stack) - 1,
        stack=site.stack,
        value=message_text(first.context),
    )
