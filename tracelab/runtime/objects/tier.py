"""All that the object compiler has made for one compiled function, and when it makes more."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from types import FunctionType
from typing import Any, Protocol

import numpy as np

from tracelab import backlog, collector, policy
from tracelab.backend import start_compiler
from tracelab.backend.machine.budget import TimeLimitError
from tracelab.cpython import layouts as at
from tracelab.cpython.resume import allow_trips
from tracelab.objects.compiler import units
from tracelab.objects.compiler.builder import FIRST_BET, STALE, TOO_DEEP, Plan
from tracelab.objects.compiler.exits import Entry, adopt, rebuild
from tracelab.objects.compiler.handlers.functions import signature_of
from tracelab.objects.compiler.units import DECLINED, TooLargeError
from tracelab.objects.model.activations import Activation, generators_in
from tracelab.objects.model.profiles import Profile, Profiles, tag_of
from tracelab.runtime.objects import instructions, report
from tracelab.runtime.objects.interpreter import Interpreter, Resumption
from tracelab.runtime.objects.linking import Linker
from tracelab.runtime.objects.native import Native, stack
from tracelab.runtime.support.tracebacks import tidy
from tracelab.settings import Options
from tracelab.timeline.activity import compiling
from tracelab.timeline.meters import Spot
from tracelab.timeline.trace import Trace
from tracelab.timing import clock

__all__ = ["Owner", "Tier", "instructions"]

_COMPILER_FRAMES = 400  # Of the recursion limit.
Callee = tuple[Profile, str]  # With its signature.


class Owner(Protocol):
    home: str
    options: Options

    def new_object_trace(self, name: str, file: str, line: int) -> Trace: ...
    def publish_objects(self, trace: Trace) -> None: ...
    def report_fault(self, trace: Trace, error: Exception) -> None: ...


class _Batch:
    """A unit and all that it calls, which can run only once all are linked."""

    def __init__(self) -> None:
        self.natives: list[tuple[Hashable, Native]] = []
        self.task: backlog.Task | None = None
        self.since = time.perf_counter()


class Tier:
    def __init__(self, owner: Owner, unwrap: Callable[[object], object]) -> None:
        self.profiles = Profiles(owner.home, unwrap)
        self.debt = 0  # Instructions that have been interpreted since code was last compiled.
        self.is_hot = False
        self.is_unsettled = False  # Native code has taken an exit since the last call began.
        self.works_on_arrays = False
        self._owner = owner
        self._array_weight = 0.0
        self._slots: dict[Callee, ctypes.c_int64] = {}
        self._natives: dict[Hashable, Native] = {}  # By callee, or by the shape of frames.
        self._retired: dict[Hashable, list[Native]] = {}  # They may still be running.
        self._entries: dict[Profile, Native] = {}
        self._headers: set[tuple[Profile, int]] = set()
        self._outermost: tuple[int, int] | None = None
        self._batch: _Batch | None = None
        self._lock = threading.RLock()
        self._is_broken = False
        self._linker = Linker(self._on_exit)

    # What the interpreter tells it.

    def meet_array(self, value: object) -> None:
        self._array_weight += policy.array_weight(value.size if type(value) is np.ndarray else 1)
        self.works_on_arrays = self._array_weight >= 1

    def note_store(self, namespace: dict[str, Any], name: str) -> None:
        if (key := (id(namespace), name)) not in self.profiles.stored:
            self.profiles.stored.add(key)
            self.renew()

    def renew(self) -> None:
        retired = [native for natives in list(self._retired.values()) for native in natives]
        for native in (*self._natives.values(), *retired):
            if native.upgrade():
                self._open(native)
            native.renew()

    def reach_loop(self, it: Interpreter) -> None:
        """The innermost frame has jumped back."""
        frames, frame = it.frames, it.frames[-1]
        if self._batch is not None and not self._collect():
            self._coast(it)
            return
        loops = frame.profile.program.flow.loops.values()
        level = len(frames), sum(frame.index in loop.body for loop in loops)
        self._outermost = min(self._outermost or level, level)
        is_due = not it.patience and policy.is_due(self.debt, is_preferred=level <= self._outermost)
        if not is_due and (frame.profile, frame.index) not in self._headers:
            return
        if it.yields_to_arrays and not self.works_on_arrays:
            it.region = None  # It is hot, so the code after the loop is not worth tracing.
        first = _first_to_take(frames)
        region = it.region if first == 0 else None
        if region is not None and frames[0].index not in region:
            return
        entry = adopt(frames[first:])
        key = entry.shape, region
        native = self._natives.get(key)
        if native is not None and self._is_worn(native):
            self._retire(key)
            native, is_due = None, True
        if native is None and is_due:
            self._compile(key, entry, region)
            native = self._natives.get(key)
        if native is None or not it.has_room:
            return
        it.blamed, arguments = None, entry.arguments
        taken = frames[first:]
        del frames[first:], entry, frame
        _empty(taken)
        result = it.enter(native, None, arguments)
        if type(result) is Resumption:
            it.blamed = native
            frames += result.frames
            it.thrown += result.thrown
            result.thrown.clear()  # Its traceback leads to this frame.
        else:
            it.deliver(result)

    def _coast(self, it: Interpreter) -> None:
        """While the compiler works in the background."""
        frame = it.frames[-1]
        is_ordinary = not (frame.profile.is_hidden or frame.profile.is_generator)
        if is_ordinary and frame.index in frame.profile.program.flow.loops:
            allow_trips(frame.code, policy.COASTED_TRIPS)
            it.run_plainly(frame, frame.index)

    def call_natively(
        self, it: Interpreter, function: FunctionType, profile: Profile, values: list[Any]
    ) -> Any:
        """Gives the result, or DECLINED."""
        if self._batch is not None and not self._collect() and profile.is_recursive:
            return it.outside(_plain_call(function, profile, values))
        native = self._entries.get(profile)
        is_preferred = profile.is_recursive and self._outermost is None
        if native is None or not native.is_valid:
            if it.patience or not policy.is_due(self.debt, is_preferred=is_preferred):
                return DECLINED
            native = self._compile_function(profile)
        if native is None:
            return DECLINED
        result = it.enter(native, function, tuple(values))
        if result is DECLINED:
            self._after_declining(native, profile)
        return result

    def _after_declining(self, native: Native, profile: Profile) -> None:
        self.renew()
        if (profile, signature_of(profile)) != native.key:
            self._entries.pop(profile, None)

    # Whole calls.

    def call(self, function: FunctionType, profile: Profile, arguments: tuple[Any, ...]) -> Any:
        """Gives the result, or DECLINED if CPython had better make the call."""
        native = self._entries.get(profile)
        result = native.enter(function, arguments, stack.end) if native else DECLINED
        if result is DECLINED:
            return self._start(function, profile, arguments, native)
        assert native is not None
        native.trace.calls += 1
        if self.is_unsettled:
            self._settle()
        return result

    def _start(
        self, function: FunctionType, profile: Profile, arguments: Any, declined: Native | None
    ) -> Any:
        it, was_hot = Interpreter(self, []), self.is_hot
        if profile.obstacle or not it.has_room or not self._collect():
            return DECLINED
        for seen, value in zip(profile.parameters, arguments, strict=True):
            seen.note(tag_of(value))
        if declined is not None:
            self._after_declining(declined, profile)
        is_due = was_hot or policy.is_due(self.debt, is_preferred=True)
        # A call that was taken over half-way has left its start without a profile.
        if is_due and profile.sites[0].count and not profile.is_hidden:
            if (native := self._compile_function(profile)) is None:
                return DECLINED
            native.trace.calls += 1
            result = native.enter(function, arguments, stack.end)
        else:
            it.push_frame(function, profile, list(arguments))
            result = it.run()
            if was_hot and not profile.is_hidden:
                self._compile_function(profile)
        if was_hot:
            self._settle()
        return result

    def _settle(self) -> None:
        """Between calls, early versions are replaced for less than it would cost to wait."""
        self.is_unsettled = False
        for key, native in list(self._natives.items()):
            if native.is_call and self._is_worn(native, is_between_calls=True):
                self._compile(key)

    # Exits.

    def _on_exit(self, native: Native, values: list[Any]) -> Any:
        thrown = [] if values[-1] is None else [values[-1]]
        number, cause = values[-3:-1]
        del values[-3:]
        frames = rebuild(native.exits[number], values)
        values.clear()
        if cause == STALE:
            self.renew()
        is_to_blame = cause != STALE or not native.is_valid
        if is_to_blame:
            native.failures[cause] += 1
            native.taken[number] += 1
            native.lost += policy.EXIT_COST
            self.is_unsettled = True
        if not native.is_call:
            return Resumption(frames, thrown)
        it = Interpreter(self, frames, callers_room=at.recursion_room().value + 1)
        # What a brief detour costs is a reason to compile the function again, not its parts.
        it.thrown, it.patience = thrown, policy.HOT_INSTRUCTIONS // 4
        it.blamed = native if is_to_blame else None
        if frames[0].index == 0:
            for slot, seen in enumerate(frames[0].profile.parameters):
                seen.note(tag_of(frames[0].slots[slot]))
        if cause == TOO_DEEP:
            native.lost -= policy.EXIT_COST
            it.run_plainly(frames[0])
        elif not thrown and self._natives.get(native.key) is native and self._is_worn(native):
            with it.catching():
                self._compile(native.key)
        try:
            stack.exits += 1
            return it.run()
        except BaseException as error:
            tidy(error)  # Native code may catch it.
            raise
        finally:
            stack.exits -= 1

    def _is_worn(self, native: Native, *, is_between_calls: bool = False) -> bool:
        """Whether its exits have cost enough to compile it again, and that would change it."""
        if not native.is_valid:
            return True
        seconds = time.perf_counter() - native.since
        if not policy.has_lost_enough(
            native.lost, native.seconds, native.version, is_between_calls
        ):
            return False
        for cause, count in native.failures.items():
            if cause >= FIRST_BET and count >= policy.FAILED_BETS:
                site, stamp = native.bets[cause]
                site.is_generic |= site.stamp() == stamp
        if self.profiles.stamp() == native.stamp:
            if is_between_calls:
                return False
            if policy.is_hopeless(native.lost, seconds) and native.taken:
                frames = native.exits[native.taken.most_common(1)[0][0]].state.frames
                visible = [each.profile for each in frames if not each.profile.is_hidden]
                self._give_up(visible[-1], "it keeps reaching code that only CPython can run")
            native.lost, native.since = 0, time.perf_counter()
        return self.profiles.stamp() != native.stamp

    def _give_up(self, profile: Profile, reason: str) -> None:
        profile.obstacle = reason
        self._entries.pop(profile, None)
        code = profile.code
        trace = self._owner.new_object_trace(
            code.co_qualname, code.co_filename, code.co_firstlineno
        )
        report.describe_refusal(trace, profile)
        self._owner.publish_objects(trace)

    # Compiling.

    def _retire(self, key: Hashable) -> None:
        if (native := self._natives.pop(key, None)) is not None:
            if native.task is not None:
                native.task.drop()
            self._retired.setdefault(key, []).append(native)

    def _slot_of(self, profile: Profile, signature: str) -> int:
        return ctypes.addressof(self._slots.setdefault((profile, signature), ctypes.c_int64()))

    def _compile_function(self, profile: Profile) -> Native | None:
        key = profile, signature_of(profile)
        if (native := self._natives.get(key)) is None or not native.is_valid:
            self._compile(key)
        if (native := self._natives.get(key)) is not None and native.is_valid:
            self._entries[profile] = native
            return native
        return None

    def _compile(self, key: Any, entry: Entry | None = None, region: Any = None) -> None:
        profile = entry.state.frames[0].profile if entry else key[0]
        if self._batch is not None or profile.obstacle or not self._lock.acquire(blocking=False):
            return
        code = profile.code
        try:
            with clock.compiling(code.co_filename, code.co_firstlineno, code.co_qualname), _room():
                self.debt, self._outermost, self.is_hot = 0, None, True
                self._linker.put_off()
                self._build(key, entry, region, profile)
        finally:
            self._lock.release()

    def _build(self, key: Any, entry: Entry | None, region: Any, profile: Profile) -> None:
        code, options = profile.code, self._owner.options
        try:
            if self._is_broken:
                raise TooLargeError("an earlier attempt has failed")
            with compiling(f"compiling {code.co_qualname}"), collector.paused():
                batch = self._translate(key, entry, region)
            link = functools.partial(self._linker.link, [native for _, native in batch.natives])
            if options.background:
                start_compiler()
                batch.task = backlog.Task(link, 0)
                batch.task.seconds_in_numpy = policy.HOT_SECONDS
                for _, native in batch.natives:
                    native.trace.expect(batch.task)
                self._batch = batch
                backlog.add(batch.task)
            else:
                link()
                self._install(batch)
            for _, native in batch.natives:
                self._owner.publish_objects(native.trace)
        except Exception as error:
            self._fail(profile, error)

    def _fail(self, profile: Profile, error: Exception) -> None:
        is_expected = isinstance(error, TooLargeError | TimeLimitError)
        self._give_up(profile, str(error) if is_expected else "compiling it has failed")
        if not is_expected:
            self._is_broken, code = True, profile.code
            place = code.co_qualname, code.co_filename, code.co_firstlineno
            self._owner.report_fault(self._owner.new_object_trace(*place), error)

    def _translate(self, key: Any, entry: Entry | None, region: Any) -> _Batch:
        batch, pending = _Batch(), [key]
        for each in pending:
            try:
                native = self._translate_one(each, entry if each is key else None, region)
            except TooLargeError as error:
                if each is key:
                    raise
                self._give_up(each[0], str(error))
                return self._translate(key, entry, region)
            batch.natives.append((each, native))
            for callee in native.module.builder.callees:
                known = self._natives.get(callee)
                if callee not in pending and (known is None or not known.is_valid):
                    pending.append(callee)
        return batch

    def _translate_one(self, key: Any, entry: Entry | None, region: Any) -> Native:
        began = time.perf_counter()
        for inlining in (policy.MOST_INLINED, 0):
            plan = Plan(self.profiles, self._slot_of, region if entry else None, inlining)
            try:
                module = (
                    units.compile_frames(entry, plan)
                    if entry
                    else units.compile_function(key[0], key[1], plan)
                )
                break
            except TooLargeError:
                if not inlining:
                    raise
        native = Native(module, self.profiles, began, self._owner.options.cache)
        native.key, native.is_call = key, entry is None
        earlier = self._natives.get(key) or next(reversed(self._retired.get(key, [])), None)
        native.version = earlier.version + 1 if earlier else 1
        first = entry.state.frames[0] if entry else None
        code = (first.profile if first else key[0]).code
        place = code.co_qualname, code.co_filename, code.co_firstlineno
        native.trace = self._owner.new_object_trace(*place)
        report.describe(native, earlier, entry.state.frames[-1] if entry else None)
        if entry:
            native.header = entry.state.frames[-1].profile, entry.state.frames[-1].index
        return native

    def _collect(self) -> bool:
        """Whether the background has finished. Its work is then put to use."""
        batch = self._batch
        if batch is None or batch.task is None:
            return True
        if not batch.task.is_done:
            backlog.attend()
            return False
        self._batch = None
        try:
            batch.task.check()
        except Exception as error:
            native = batch.natives[0][1]
            self._fail(native.module.builder.steps[0].places[0][0], error)
        else:
            self._install(batch)
        return True

    def _install(self, batch: _Batch) -> None:
        """No code can reach any of it until the slots of all are filled."""
        for key, native in reversed(batch.natives):
            native.upgrade()
            self._open(native)
            native.renew()
            native.stamp = self.profiles.stamp()
            if native.is_call:
                self._slot_of(*key)  # type: ignore[misc]
        fresh = [pair for pair in batch.natives if pair[1].is_call]
        for key, native in sorted(fresh, key=lambda pair: pair[0] in self._natives):
            self._slots[key].value = native.code.address("body")  # type: ignore[index]
        for key, native in batch.natives:
            self._retire(key)
            self._natives[key] = native
            if not native.is_call:
                self._headers.add(native.header)
            elif key[1] == signature_of(key[0]):  # type: ignore[index]
                self._entries[key[0]] = native  # type: ignore[index]

    def _open(self, native: Native) -> None:
        """It has taken new code into use."""
        code = native.trace  # Its time is not told apart by line.
        loops = (node for node in code.nodes if node.kind == "control")
        first = next((node for node in loops if node.file == code.file), code)
        spot = Spot(code.file, first.line, code.function, "native")
        native.enter = clock.timed_while_rare("kernel", spot, native.enter)
        if native.is_call and self._natives.get(native.key) is native:
            self._slots[native.key].value = native.code.address("body")


@contextlib.contextmanager
def _room() -> Iterator[None]:
    room = at.recursion_room()
    try:
        room.value += _COMPILER_FRAMES
        yield
    finally:
        room.value -= _COMPILER_FRAMES


def _plain_call(function: FunctionType, profile: Profile, values: list[Any]) -> Any:
    code = profile.code
    count, named = code.co_argcount, code.co_argcount + code.co_kwonlyargcount
    keywords = dict(zip(code.co_varnames[count:named], values[count:named], strict=True))
    rest = values[named] if len(values) > named and type(values[named]) is tuple else ()
    return functools.partial(function, *values[:count], *rest, **keywords)


def _first_to_take(frames: list[Activation]) -> int:
    """Native code takes the innermost function, with the frames that share its generators."""
    first = len(frames) - 1
    while first and (frames[first].profile.is_hidden or frames[first].profile.is_generator):
        first -= 1
    while first:
        inner = {id(values[position]) for values, position in generators_in(frames[first:])}
        places = generators_in(frames[:first]) if inner else ()
        is_shared = any(id(values[position]) in inner for values, position in places)
        if not (is_shared or frames[first].profile.is_generator):
            break
        first -= 1
    return first


def _empty(frames: list[Activation]) -> None:
    """Native code has their values now."""
    resting = [values[position].frame for values, position in generators_in(frames)]
    for frame in (*frames, *filter(None, resting)):
        frame.stack.clear()
        frame.slots.clear()
