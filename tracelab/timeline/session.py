"""The public face of a recording.

pandas and graphviz are imported on use: every `import tracelab` loads this.
"""

from __future__ import annotations

import json
import operator
import platform
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tracelab import assumptions, collector
from tracelab.errors import SessionFormatError, TracelabError
from tracelab.settings import config
from tracelab.timeline import files, front_end, meters, reports, times
from tracelab.timeline.console import for_console
from tracelab.timeline.decode import decode
from tracelab.timeline.encode import encode
from tracelab.timeline.exceptions import KeptError, RecordedError
from tracelab.timeline.failure import Escaped, Failure, Scene
from tracelab.timeline.files import StrPath
from tracelab.timeline.masking import masked, secrets_of, without_secrets
from tracelab.timeline.records import BenchmarkPart, BenchmarkRecord, TimeRecord
from tracelab.timeline.redact import without_values
from tracelab.timeline.snapshot import TURNED_OFF, Snapshot
from tracelab.timeline.state import State
from tracelab.timeline.trace import Trace
from tracelab.timeline.watch import Watch
from tracelab.version import VERSION

if TYPE_CHECKING:
    import pandas as pd

MAX_STEPS = 1_200_000
STEPS_BEFORE_FAILURE = 10_000


def _environment() -> dict[str, str]:
    libraries = ("numpy", "numba", "llvmlite", "scipy", "pandas", "torch")
    versions = {name: getattr(sys.modules.get(name), "__version__", "") for name in libraries}
    return {
        "tracelab": VERSION,
        "python": platform.python_version(),
        **{name: str(version) for name, version in versions.items() if version},
        "platform": f"{sys.platform} {platform.machine()}",
        "config.recompile_limit": str(config.recompile_limit),
        "config.suppress_errors": str(config.suppress_errors),
        **{f"{TURNED_OFF}{name}": reason for name, reason in assumptions.failures().items()},
    }


class Session:
    """All that was recorded while some code was compiled and run.

    Display it for the explorer, print it for a summary, or query its pandas tables.
    """

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.remarks: list[str] = []  # On what was never given to the tracer.
        self.why_empty = ""  # A remark for as long as there is no trace.
        self._traces: dict[str, Trace] = {}
        self._steps = 0
        self._error: KeptError | None = None
        self._escaped: tuple[KeptError, Scene | None] | None = None
        # By function, and whether it is the first call that made a NaN or else the latest call.
        self._watches: dict[tuple[str, bool], Watch] = {}
        self._latest_watch: Watch | None = None
        self._windows: list[meters.Window] = []
        self._loaded_times: Sequence[TimeRecord] = ()
        self._cell_numbers: dict[str, int] = {}
        self._benchmark: BenchmarkRecord | None = None
        self._environment: dict[str, str] | None = None  # That of the file, after `load`.
        self._values = True
        self._subscribers: dict[object, Callable[[], None]] = {}
        self._lock = threading.RLock()

    # Recording.

    def add(self, trace: Trace) -> None:
        """Take a trace that has finished or failed. Adding it again changes nothing."""
        self._take([trace])

    def follow(self, other: Session, *, failures: bool = True) -> Callable[[], None]:
        """Take the traces of `other`, and all its news until the returned function is called."""
        escaped, watch = other._escaped, other._latest_watch

        def catch_up() -> None:
            nonlocal escaped, watch
            if failures and other._escaped is not escaped:
                self._escaped = escaped = other._escaped
            if other._latest_watch is not watch and (watch := other._latest_watch):
                self._keep(watch)
            self._take(other.traces)

        self._take(other.traces)
        windows = [window.from_now() for window in other._windows]
        self._windows += windows
        unsubscribe = other.subscribe(catch_up)

        def stop() -> None:
            unsubscribe()
            for window in windows:
                if not window.is_on_all:  # Those are shared, and closed by whoever opened them.
                    window.close()
            self._windows = [each for each in self._windows if each.is_on_all or each.starts]

        return stop

    def measure(self, window: meters.Window) -> None:
        self._windows.append(window)

    def _take(self, traces: Iterable[Trace]) -> None:
        with self._lock:
            for trace in traces:
                if trace.id not in self._traces:
                    self._traces[trace.id] = trace
                    self._steps += trace.step_count
                    trace.listeners.add(self)
            if self._steps > MAX_STEPS:
                self._drop_oldest_steps()
        self.notify()

    def drop(self, traces: Iterable[Trace]) -> None:
        """Sessions that have followed this one keep them."""
        with self._lock:
            for trace in traces:
                self._traces.pop(trace.id, None)
            self._steps = self.step_count
        self.notify()

    def set_error(self, exception: BaseException, scene: Scene | None = None) -> None:
        """The exception has escaped, with these frames.

        One that Dynamo raised is reported without any: its place is the step that was being traced.
        It stays so on its way out, since its real frames are only Dynamo's own.
        """
        self._error = error = KeptError(exception)
        if self._escaped and self._escaped[1] is None:
            earlier = self._escaped[0]
            if type(earlier.error) is type(error.error) and earlier.text == error.text:
                scene = None
        self._escaped = self._error, scene
        self.notify()

    def clear_failure(self) -> None:
        if self._escaped is not None:
            self._escaped = None
            self.notify()

    def add_watch(self, watch: Watch, traces: Iterable[Trace]) -> None:
        with self._lock:
            self._keep(watch)
            self._take(traces)

    def _keep(self, watch: Watch) -> None:
        is_first = watch.onset is not None and (watch.owner, True) not in self._watches
        self._watches.pop((watch.owner, False), None)
        self._watches[watch.owner, is_first] = self._latest_watch = watch

    def set_benchmark(self, report: Mapping[str, Any]) -> None:
        calls = report["break_even_calls"]
        self._benchmark = BenchmarkRecord(
            plain_s=float(report["plain_s"]),
            compiled_s=float(report["compiled_s"]),
            compile_s=float(report["compile_s"]),
            break_even_calls=None if calls in (None, float("inf")) else float(calls),
            parts=tuple(BenchmarkPart(**part) for part in report["parts"]),
        )
        self.notify()

    def subscribe(self, callback: Callable[[], None]) -> Callable[[], None]:
        """Call `callback()` after each change, until the returned function is called."""
        token = object()
        self._subscribers[token] = callback

        def unsubscribe() -> None:
            self._subscribers.pop(token, None)

        return unsubscribe

    def notify(self) -> None:
        for callback in list(self._subscribers.values()):
            callback()

    def _drop_oldest_steps(self) -> None:
        excess = self.step_count - MAX_STEPS
        for trace in self._traces.values():
            spare = trace.step_count - STEPS_BEFORE_FAILURE * bool(trace.failure or trace.raised)
            if (count := min(spare, excess)) > 0:
                trace.drop_steps(count)
                excess -= count
        self._steps = self.step_count

    # Reading.

    @property
    def traces(self) -> list[Trace]:
        return list(self._traces.values())

    @property
    def step_count(self) -> int:
        return sum(trace.step_count for trace in self.traces)

    @property
    def error(self) -> BaseException | None:
        """What the recorded code raised, without its traceback."""
        return self._error.error if self._error else None

    @property
    def failure(self) -> Failure | None:
        """The exception that escaped the latest call, cell or script, with its real frames."""
        return self.snapshot().failure if self._escaped else None

    def wait(self) -> None:
        """Until the kernels that are being compiled in the background are ready.

        Tables, text and files do this themselves. The explorer does not: it updates.
        """
        for trace in self.traces:
            trace.wait()

    def _complete(self) -> Snapshot:
        self.wait()
        return self.snapshot()

    def snapshot(self, values: bool = True) -> Snapshot:
        """All that the session gives out comes from here, with secrets masked."""
        snapshot = without_secrets(self._unmasked())
        return snapshot if values else without_values(snapshot)

    def _unmasked(self) -> Snapshot:
        traces, escaped = self.traces, None
        known = list(traces)
        if failed := self._escaped:
            error, scene = failed
            escaped = Escaped(*error.text, scene and scene.settled())
            known += [scene.frames] if scene else []
        files = sorted({file for t in known for file in (t.file, *(c.file for c in t.codes))})
        watches = [w for w in list(self._watches.values()) if self._traces.keys() >= set(w.traces)]
        return Snapshot(
            name=self.name,
            traces=traces,
            environment=_environment() if self._environment is None else self._environment,
            error=self._error.text if self._error else None,
            benchmark=self._benchmark,
            values=self._values,
            escaped=escaped,
            watches=watches,
            remarks=(*self.remarks, *filter(None, ["" if traces else self.why_empty])),
            times=[*self._loaded_times, *meters.records(self._windows)],
            cell_numbers=front_end.current.cell_numbers(files) | self._cell_numbers,
        )

    def state(self, step: int) -> State:
        """The frames, stack, locals and cells before a step. Negative steps count from the end."""
        traces = self.traces
        return masked(Snapshot(self.name, traces).state(operator.index(step)), secrets_of(traces))

    def _table(self, name: str) -> pd.DataFrame:
        from tracelab.timeline.tables import table

        return table(self._complete(), name)

    @property
    def steps(self) -> pd.DataFrame:
        """One row for each instruction that was traced."""
        return self._table("steps")

    @property
    def frames(self) -> pd.DataFrame:
        """One row for each traced call. The outermost have the parent -1."""
        return self._table("frames")

    @property
    def cells(self) -> pd.DataFrame:
        """One row for each closure cell in each frame that owns, uses or passes it."""
        return self._table("cells")

    @property
    def graphs(self) -> pd.DataFrame:
        """One row for each captured graph."""
        return self._table("graphs")

    @property
    def guards(self) -> pd.DataFrame:
        """One row for each assumption of each cache entry."""
        return self._table("guards")

    @property
    def breaks(self) -> pd.DataFrame:
        """One row for each graph break. `hits` counts its repeats at run time."""
        return self._table("breaks")

    @property
    def recompiles(self) -> pd.DataFrame:
        """One row for each guard of an older entry that failed."""
        return self._table("recompiles")

    @property
    def lines(self) -> pd.DataFrame:
        """One row for each source line: native, library, folded or python, and why."""
        return self._table("lines")

    @property
    def times(self) -> pd.DataFrame:
        """The seconds of each line: in native code, a library, Python or the compiler."""
        return self._table("times")

    @property
    def values(self) -> pd.DataFrame:
        """One row for what each operation gave on each trip that was kept, under `watch=True`."""
        return self._table("values")

    @property
    def first_nonfinite(self) -> pd.Series | None:
        """The row of `values` for the first NaN or infinity that was made of finite operands."""
        from tracelab.timeline.tables import first_nonfinite

        return first_nonfinite(self.snapshot())

    # Export.

    def document(self, values: bool = True) -> dict[str, Any]:
        """The JSON document that a file holds and the explorer reads."""
        from tracelab.timeline.views import views

        with self._lock:
            snapshot = self.snapshot(values)
            return {**encode(snapshot), "views": views(snapshot)}

    def save(self, path: StrPath, *, values: bool = True) -> None:
        """Write a `.tracelab` file. `values=False` leaves out all strings and numbers."""
        files.write_atomically(path, self.to_bytes(values))

    def to_bytes(self, values: bool = True) -> bytes:
        """What `save` writes."""
        self.wait()
        with collector.paused():
            return files.pack(self.document(values))

    def to_html(self, path: StrPath) -> None:
        """Write the explorer as one page that works offline."""
        files.write_text(path, front_end.current.page(self))

    def to_chrome_trace(self, path: StrPath) -> None:
        """Write the inlining timeline as JSON for Perfetto."""
        files.write_text(path, json.dumps(reports.to_chrome_trace(self._complete())))

    def to_markdown(self) -> str:
        """A bug report with versions, source and the failing steps."""
        return reports.to_markdown(self._complete())

    def to_dot(self, graph: int = 0) -> str:
        """A graph, by its number in `graphs`, as DOT source."""
        from tracelab.timeline import dot

        if not hasattr(graph, "__index__"):
            raise TypeError(
                f"expected a number from the `graph` column of `graphs`, not {type(graph).__name__}"
            )
        snapshot = self._complete()
        count = len(snapshot.graphs)
        if not -count <= operator.index(graph) < count:
            raise IndexError(f"there is no graph {graph}: the session has {count}")
        trace = snapshot.traces[snapshot.graphs[graph].trace]
        return dot.to_dot(trace, dot.clusters(trace))

    def reproducer(self, path: StrPath | None = None) -> str:
        """A standalone script that shows the last failure of a kernel; also written to `path`."""
        scripts = [trace.reproducer for trace in self._complete().traces if trace.reproducer]
        if not scripts:
            raise TracelabError(
                "there is nothing to reproduce: no kernel failed to compile, or differed from"
                " NumPy under check=True"
            )
        if path is not None:
            files.write_text(path, scripts[-1])
        return scripts[-1]

    def explore(self, view: str | None = None) -> Any:
        """The explorer as an ipywidgets widget, whole or with only the named view."""
        return front_end.current.widget(self, view)

    def __repr__(self) -> str:
        return for_console(reports.to_text(self._complete()))

    def _ipython_display_(self) -> None:
        front_end.current.display(self)

    def __reduce__(self) -> tuple[Any, ...]:
        self.wait()
        with self._lock:
            return _from_document, (encode(self.snapshot()),)


def _restore(snapshot: Snapshot) -> Session:
    session = Session(snapshot.name)
    # Not through `add`: its cap would take steps from the sessions that share these traces.
    session._traces = {trace.id: trace for trace in snapshot.traces}
    session._steps = snapshot.step_count
    session._environment = snapshot.environment
    session._benchmark = snapshot.benchmark
    session._values = snapshot.values
    session._error = KeptError(RecordedError(*snapshot.error)) if snapshot.error else None
    if snapshot.escaped:
        name, message, scene = snapshot.escaped
        session._escaped = KeptError(RecordedError(name, message)), scene
    for watch in snapshot.watches:
        session._keep(watch)
    session._loaded_times = snapshot.times
    session._cell_numbers = snapshot.cell_numbers
    session.remarks = list(snapshot.remarks)
    return session


def _from_document(document: Any) -> Session:
    return _restore(decode(document))


def load(path: StrPath) -> Session:
    """Read a `.tracelab` file, gzipped or not. It runs no code from the file."""
    try:
        with collector.paused():
            return _from_document(files.read_document(path))
    except SessionFormatError as error:
        raise SessionFormatError(f"cannot load {path}: {error}") from None


def _checked(session: object) -> Session:
    if not isinstance(session, Session):
        raise TypeError(
            f"expected a Session, not {type(session).__name__}; use fn.session or tracelab.load"
        )
    return session


def merge(sessions: Iterable[Session]) -> Session:
    """One session with the traces of them all, such as those that workers sent back."""
    parts = [_checked(session) for session in sessions]
    if not parts:
        return Session()
    snapshots = [part._unmasked() for part in parts]
    traces: dict[str, Trace] = {}
    for snapshot in snapshots:
        for trace in snapshot.traces:
            # A worker may send the same trace twice; the later copy has counted more calls.
            if trace.calls >= traces.get(trace.id, trace).calls:
                traces[trace.id] = trace
    merged = _restore(
        replace(
            snapshots[0],
            name=", ".join(dict.fromkeys(part.name for part in parts if part.name)),
            traces=list(traces.values()),
            benchmark=next((each.benchmark for each in snapshots if each.benchmark), None),
            times=times.merged(each.times for each in snapshots),
            values=any(each.values for each in snapshots),
            watches=[watch for each in snapshots for watch in each.watches],
            cell_numbers={f: n for each in snapshots for f, n in each.cell_numbers.items()},
        )
    )
    for part in parts:
        merged._error = part._error or merged._error
        merged._escaped = part._escaped or merged._escaped
    return merged


def diff(a: Session, b: Session) -> pd.DataFrame:
    """The breaks, guards and graphs that were `removed` or `added` from `a` to `b`."""
    from tracelab.timeline.tables import difference

    return difference(_checked(a).snapshot(), _checked(b).snapshot())
