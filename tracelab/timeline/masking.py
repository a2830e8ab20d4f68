"""The one place where values from the environment are taken out of what a session gives out.

Every text of a record is masked unless its field is listed here, so a new field is safe by default.
"""

from __future__ import annotations

import copy
import dataclasses
import linecache
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from tracelab.timeline import environ
from tracelab.timeline.environ import MASK, Secrets
from tracelab.timeline.failure import Scene
from tracelab.timeline.snapshot import Snapshot
from tracelab.timeline.trace import Trace
from tracelab.timeline.watch import Sample, Watch, with_samples

_T = TypeVar("_T")

# Names of files, functions and kinds, and the project's own advice.
_STRUCTURE = frozenset(
    """file function name qualname kind op opname code title hint before after entry columns
    cause cause_file package meter inputs lines timings chosen flags peers""".split()  # noqa: SIM905
)
# In these the user's text has no quotes around it.
_MESSAGES = frozenset(("message", "notes", "details"))
_SETTLED = ("codes", "guards", "breaks", "recompiles", "graph_source", "guard_source", "failure")
_GROWING = ("kernels", "notes", "reproducer", "labels", "listings")

_mentions: WeakKeyDictionary[Trace, set[str]] = WeakKeyDictionary()
_masked: WeakKeyDictionary[Trace, tuple[Secrets, int, dict[str, Any]]] = WeakKeyDictionary()


def secrets_of(traces: Iterable[Trace]) -> Secrets:
    # A recompile quotes what an older trace saw, and that trace may be in another session.
    every = [t for trace in traces for t in (trace, *(each.entry for each in trace.recompiles))]
    mentioned = set().union(*map(_mentioned, every))
    return environ.secrets((trace.environ for trace in every), mentioned)


def _mentioned(trace: Trace) -> set[str]:
    """The names in its strings, and in its files: a script reads its variables at the top."""
    if trace not in _mentions:
        files = {code.file for code in trace.codes if code.user} if trace.environ else ()
        texts = [line for file in files for line in linecache.getlines(file)]
        texts += {row[2] for code in trace.codes for row in code.instructions}
        texts += {value.text for value in trace.values}
        _mentions[trace] = environ.names_in("\n".join(texts))
    return _mentions[trace]


def masked(item: _T, secrets: Secrets, *, is_message: bool = False) -> _T:
    """A copy of a record, or of a container of them. Where it holds no secret, itself."""
    found: Any = item
    if isinstance(item, str):
        text = secrets.in_message(item) if is_message else secrets.in_code(item)
        found = item if text == item else text
    elif dataclasses.is_dataclass(item) or hasattr(item, "_fields"):
        names = getattr(item, "_fields", None) or [each.name for each in dataclasses.fields(found)]
        if changes := _changes(item, names, secrets, is_message=is_message):
            is_tuple = isinstance(item, tuple)
            found = found._replace(**changes) if is_tuple else dataclasses.replace(found, **changes)
    elif isinstance(item, tuple | list | dict):
        old = list(item.values() if isinstance(item, dict) else item)
        new = [masked(each, secrets, is_message=is_message) for each in old]
        if any(one is not other for one, other in zip(old, new, strict=True)):
            found = type(item)(zip(item, new, strict=True) if isinstance(item, dict) else new)
    return found  # type: ignore[no-any-return]


def _changes(
    owner: Any, names: Iterable[str], secrets: Secrets, *, is_message: bool = False
) -> dict[str, Any]:
    changes = {}
    for name in names:
        # A break's stack is made of places, and a frame's of values.
        if name not in _STRUCTURE and (name != "stack" or hasattr(owner, "locals")):
            old = getattr(owner, name)
            new = masked(old, secrets, is_message=is_message or name in _MESSAGES)
            if new is not old:
                changes[name] = new
    return changes


def _may_hold_secret(rows: Sequence[Any], names: Sequence[str], secrets: Secrets) -> bool:
    """A quick look at a table that may have a million rows."""
    text = "\n".join({getattr(row, name) for name in names for row in rows})
    return secrets.in_code(text) != text


def masked_trace(trace: Trace, secrets: Secrets) -> Trace:
    known = _masked.get(trace)
    if known is None or known[:2] != (secrets, trace.dropped_steps):
        names = list(_SETTLED)
        names += ["values"] * _may_hold_secret(trace.values, ("type", "text", "source"), secrets)
        names += ["nodes"] * _may_hold_secret(trace.nodes, ("label", "text", "type"), secrets)
        known = _masked[trace] = secrets, trace.dropped_steps, _changes(trace, names, secrets)
    if not (changes := known[2] | _changes(trace, _GROWING, secrets)):
        return trace
    twin = copy.copy(trace)
    for name, value in changes.items():
        setattr(twin, name, value)
    return twin


def _sample(sample: Sample, secrets: Secrets) -> Sample:
    if any(end is not None and secrets.is_secret(end) for end in (sample.min, sample.max)):
        return sample._replace(min=None, max=None, text=MASK, grid=(), preview="")
    text = secrets.in_code(sample.text)
    return sample if text == sample.text else sample._replace(text=text, grid=(), preview="")


def _watch(watch: Watch, secrets: Secrets) -> Watch:
    return with_samples(watch, lambda sample: _sample(sample, secrets), secrets.in_code)


def without_secrets(snapshot: Snapshot) -> Snapshot:
    escaped = snapshot.escaped
    scene = escaped and escaped.scene
    secrets = secrets_of([*snapshot.traces, *([scene.frames] if scene else [])])
    if escaped:
        if scene:
            details = masked(scene.details, secrets)
            scene = Scene(masked_trace(scene.frames, secrets), scene.blamed, details)
        escaped = escaped._replace(message=secrets.in_message(escaped.message), scene=scene)
    return dataclasses.replace(
        snapshot,
        traces=[masked_trace(trace, secrets) for trace in snapshot.traces],
        error=masked(snapshot.error, secrets),
        benchmark=masked(snapshot.benchmark, secrets),
        times=masked(snapshot.times, secrets),
        escaped=escaped,
        watches=[_watch(watch, secrets) for watch in snapshot.watches],
    )
