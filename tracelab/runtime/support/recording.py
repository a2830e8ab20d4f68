"""Where finished traces go: their function's session, those being recorded, and the loggers."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator

from tracelab.cpython.variables import maker_of
from tracelab.dynamo import recording as dynamo_recording
from tracelab.logs import level_for
from tracelab.runtime.support.postmortem import record_failure
from tracelab.timeline import Session
from tracelab.timeline.masking import masked_trace, secrets_of
from tracelab.timeline.meters import Window
from tracelab.timeline.trace import Trace
from tracelab.timing import clock

_open: list[Session] = []
_breaks, _guards, _recompiles = (
    logging.getLogger(f"tracelab.{name}") for name in ("breaks", "guards", "recompiles")
)


@contextlib.contextmanager
def record(*, dynamo: bool = False) -> Iterator[Session]:
    """Collect all compilation inside the `with` block, on any thread, in one session.

    With `dynamo=True` that includes what `torch.compile` traces.
    """
    session = Session()
    torch_compile = dynamo_recording(session, maker_of) if dynamo else contextlib.nullcontext()
    _open.append(session)
    clock.settle()
    session.measure(window := Window())
    try:
        with torch_compile:
            yield session
    except Exception as error:
        record_failure([session], error)
        raise
    finally:
        _open.remove(session)
        clock.settle()
        window.close()


def audience(session: Session) -> tuple[Session, ...]:
    """A function's own session, and those being recorded."""
    return session, *_open


def publish(trace: Trace, session: Session) -> None:
    for each in audience(session):
        each.name = each.name or trace.function
        each.add(trace)
    _log(trace)


def _log(trace: Trace) -> None:
    if any(map(level_for, (_recompiles, _guards, _breaks))):
        trace = masked_trace(trace, secrets_of([trace]))
    if level := level_for(_recompiles):
        for failed in trace.recompiles:
            facts = failed.function, failed.source, failed.expected, failed.actual
            _recompiles.log(level, "recompiling %s: %s: %s → %s", *facts)
    if level := level_for(_guards):
        for guard in trace.guards:
            where = f"{guard.file}:{guard.line}"
            _guards.log(level, "%s: %s %s (%s)", trace.function, guard.source, guard.check, where)
    if level := level_for(_breaks):
        for each in trace.breaks:
            where = f"{each.function} ({each.file}:{each.line})"
            _breaks.log(level, "%s in %s: %s. %s", each.code, where, each.reason, each.hint)
