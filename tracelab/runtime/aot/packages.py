"""`save_compiled` and `load_compiled`: a function's entries in a file, for another process."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import json
import linecache
import pickle
import platform
import sys
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from types import CodeType, MethodType
from typing import Any, NamedTuple

import numpy as np

from tracelab.backend import SavedKernels
from tracelab.errors import PackageError
from tracelab.graph.describe import label_of
from tracelab.graph.ir import Origin
from tracelab.guards import checks
from tracelab.guards.sources import Source
from tracelab.runtime.aot.references import Finder, Reference, Searched, digest_of
from tracelab.runtime.aot.serialise import Freezer, UnstorableError, thaw
from tracelab.runtime.dispatch.cache import Cache, Unit, compiler_lock, describe_capture
from tracelab.runtime.dispatch.compiled import (
    Compiled,
    callee_of,
    compiled_functions,
    python_function,
    unit_of,
)
from tracelab.runtime.dispatch.entries import Entry
from tracelab.settings import Options
from tracelab.timeline.files import StrPath, write_atomically
from tracelab.timeline.records import GuardRecord
from tracelab.tracer.capture import Capture
from tracelab.tracer.inputs.graph_inputs import ValueProfile
from tracelab.version import VERSION

# After it come a checksum of the rest, one line of JSON, and a pickle.
_MAGIC = b"tracelab package\n"
_CHECKSUM_BYTES = 32
_OWN_BACKEND = "a callable"
_IDENTITY_CHECKS = (checks.IS, checks.IS_NOT, checks.TYPE)


class _SavedEntry(NamedTuple):
    capture: Capture
    guards: list[GuardRecord]
    steps: int
    kernels: bytes


class _SavedCache(NamedTuple):
    codes: tuple[CodeType, ...]
    place: Hashable
    value_profile: ValueProfile
    is_closed: bool
    entries: list[_SavedEntry]


def save_compiled(fn: Callable[..., Any], path: StrPath) -> None:
    """Write the guards, graphs and kernels of all the calls that `fn` has compiled so far."""
    compiled = _compiled_with_entries(fn.__func__ if isinstance(fn, MethodType) else fn)
    unit = unit_of(compiled)
    unit.session.wait()
    with compiler_lock():
        caches = [_saved(cache) for cache in (unit.start, *unit.resumptions.values())]
    entries = [entry for cache in caches for entry in cache.entries]
    guards = [guard for entry in entries for guard in entry.capture.guards]
    compared = [guard.expected for guard in guards if guard.check in _IDENTITY_CHECKS]
    freezer = Freezer(_finder(compiled), [each for each in compared if type(each) is not Source])
    try:
        frozen = freezer.freeze(caches)
    except UnstorableError as error:
        reason = _blame(freezer, entries) or str(error)
        raise PackageError(f"cannot save `{unit.name}`: {reason}") from None
    options = {
        field.name: getattr(unit.options, field.name) for field in dataclasses.fields(Options)
    }
    libraries = {reference.module.partition(".")[0] for reference in freezer.references}
    header = {
        "versions": _versions(),
        "libraries": {name: _version_of(name) for name in libraries & {"pandas", "scipy"}},
        "function": unit.name,
        "source": _source_digest(compiled),
        "options": {**options, "backend": _backend_name(unit.options)},
    }
    rest = json.dumps(header).encode() + b"\n" + pickle.dumps((freezer.references, frozen))
    write_atomically(path, _MAGIC + hashlib.sha256(rest).digest() + rest)


def load_compiled(fn: Callable[..., Any], path: StrPath) -> Any:
    """Give `fn` the entries of a package, and return it compiled. Trust a package like a pickle.

    A plain function gets the options that the package was made with.
    """
    if isinstance(fn, MethodType) and isinstance(fn.__func__, Compiled):
        return MethodType(load_compiled(fn.__func__, path), fn.__self__)
    try:
        return _load(fn, Path(path).expanduser().read_bytes())
    except PackageError as error:
        raise PackageError(f"cannot load {path}: {error}") from None


# Saving.


def _compiled_with_entries(fn: Callable[..., Any]) -> Compiled:
    if not callable(fn):
        raise TypeError(f"expected a function or another callable, not {type(fn).__name__}")
    found = [each for each in compiled_functions() if fn is each or fn is callee_of(each).function]
    best = max(found, key=lambda each: unit_of(each).count_entries(), default=None)
    if best is None or not unit_of(best).count_entries():
        name = getattr(fn, "__qualname__", type(fn).__qualname__)
        raise PackageError(
            f"cannot save `{name}`: nothing has been compiled for it. Call it under `jit` first,"
            " with arguments like those that it will get."
        )
    return best


def _saved(cache: Cache) -> _SavedCache:
    entries = [
        _SavedEntry(
            entry.capture,
            entry.trace.guards,
            entry.steps,
            entry.kernels.export(),
        )
        for entry in reversed(cache.entries)
    ]
    return _SavedCache(cache.codes, cache.place, cache.value_profile, cache.is_closed, entries)


def _blame(freezer: Freezer, entries: list[_SavedEntry]) -> str | None:
    for what, file, line, part in (each for entry in entries for each in _parts(entry)):
        try:
            freezer.freeze(part)
        except UnstorableError as error:
            source = linecache.getline(file, line).strip()
            return f'{what} cannot be stored: {error}\n  File "{file}", line {line}\n    {source}'
    return None


def _parts(entry: _SavedEntry) -> Iterator[tuple[str, str, int, Any]]:
    """The guards and nodes of an entry: what each is, the line that it came from, and its data."""
    places = {(record.source, record.check): record for record in entry.guards}
    for guard in entry.capture.guards:
        if record := places.get((guard.source.label, guard.text)):
            yield f"the guard `{record.source} {record.check}`", record.file, record.line, guard
    for node in entry.capture.graph.body.walk():
        yield f"the operation `{label_of(node)}`", node.origin.file, node.origin.line, node


def _backend_name(options: Options) -> str:
    return _OWN_BACKEND if callable(options.backend) else options.backend


# What must be the same in both processes.


def _versions() -> dict[str, str]:
    return {
        "tracelab": VERSION,
        "Python": f"{platform.python_implementation()} {platform.python_version()}",
        "NumPy": np.__version__,
        "the build of tracelab": _build(),
    }


def _version_of(library: str) -> str:
    return str(getattr(sys.modules.get(library), "__version__", "none"))


@functools.cache
def _build() -> str:
    """Installs from git share a version number. Their classes, which are pickled, may differ."""
    root = Path(__file__).parents[2]
    digest = hashlib.sha256()
    for package in ("cpython", "graph", "guards", "library", "runtime", "tracer"):
        for file in sorted((root / package).rglob("*.py")):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:12]


def _source_digest(compiled: Compiled) -> str:
    target = python_function(compiled)
    return digest_of(target and target.__code__)


def _finder(compiled: Compiled) -> Finder:
    target = python_function(compiled)
    return Finder(callee_of(compiled).function, target.__globals__ if target else {})


# Loading.


def _opened(data: bytes) -> tuple[dict[str, Any], bytes]:
    if not data.startswith(_MAGIC):
        raise PackageError("it is damaged, or is not a compiled package")
    end = len(_MAGIC) + _CHECKSUM_BYTES
    if hashlib.sha256(data[end:]).digest() != data[len(_MAGIC) : end]:
        raise PackageError("it is damaged: its checksum is wrong")
    line, _, body = data[end:].partition(b"\n")
    header = json.loads(line)
    _require_versions(header["versions"], _versions())
    return header, body


def _require_versions(saved: dict[str, str], running: dict[str, str]) -> None:
    for name, version in running.items():
        if saved.get(name) != version:
            raise PackageError(
                f"it was saved with another version of {name}: {saved.get(name)}, not {version}"
            )


def _load(fn: Callable[..., Any], data: bytes) -> Compiled:
    header, body = _opened(data)
    if isinstance(fn, Compiled):
        compiled = fn
    elif header["options"]["backend"] == _OWN_BACKEND:
        raise PackageError("its back end is a callable, so pass `jit(fn, backend=...)` as `fn`")
    else:
        compiled = Compiled(fn, Options(**header["options"]))
    unit = unit_of(compiled)
    if header["source"] != _source_digest(compiled):
        if header["function"] != unit.name:
            raise PackageError(f"it holds the source of `{header['function']}`, not `{unit.name}`")
        raise PackageError(f"the source of `{unit.name}` has changed since it was saved")
    references, frozen = pickle.loads(body)
    objects = _finder(compiled).find_all(references)
    libraries = header["libraries"]
    _require_versions(libraries, {name: _version_of(name) for name in libraries})
    caches: list[_SavedCache] = thaw(frozen, objects)
    moves = _moves(references, objects)
    with compiler_lock():
        # All are built before any is used, so that an error leaves the function as it was.
        entries = [[_entry(unit, each, moves) for each in cache.entries] for cache in caches]
        unit.clear()
        for saved, built in zip(caches, entries, strict=True):
            cache = unit.cache_for(saved.codes, saved.place) if saved.codes else unit.start
            cache.value_profile, cache.is_closed = saved.value_profile, saved.is_closed
            for entry in built:
                cache.add(entry)
                unit.session.add(entry.trace)
    return compiled


def _moves(references: list[Reference], objects: list[Any]) -> dict[tuple[str, int], Origin]:
    """Where each line of the saved code is now."""
    moves = {}
    for reference, code in zip(references, objects, strict=True):
        if isinstance(reference, Searched) and isinstance(code, CodeType):
            shift = reference.line - code.co_firstlineno
            for line in filter(None, {line for _, _, line in code.co_lines()}):
                moves[reference.file, line + shift] = Origin(code.co_filename, line)
    return moves


def _entry(unit: Unit, saved: _SavedEntry, moves: dict[tuple[str, int], Origin]) -> Entry:
    """Its trace has no steps, since nothing was traced here."""

    def moved(record: Any) -> Any:
        file, line, step, _ = moves.get(place := (record.file, record.line)) or Origin(*place)
        return dataclasses.replace(record, file=file, line=line, step=step)

    capture, trace = saved.capture, unit.start.new_trace()
    for node in capture.graph.body.walk():
        node.origin = moves.get(node.origin[:2]) or Origin(*node.origin[:2])
    for exit in capture.exits.values():
        exit.record = exit.record and moved(exit.record)
        exit.on_change = exit.on_change and moved(exit.on_change)
        if exit.record and unit.options.fullgraph:
            raise PackageError(f"it has a graph break ({exit.record.code}), and `fullgraph` is set")
    capture.failures = [
        (dataclasses.replace(each, step=-1), sure) for each, sure in capture.failures
    ]
    for record in saved.guards:
        trace.add_guard(moved(record))
    describe_capture(capture, trace)
    entry = Entry(
        capture, trace, unit.options, steps=saved.steps, kernels=SavedKernels(saved.kernels)
    )
    trace.finish(seconds=0.0, guard_source=entry.source, entry=True)
    return entry
