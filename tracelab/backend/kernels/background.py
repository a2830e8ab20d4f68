"""Kernels that nobody waits for. Their nodes run in NumPy until the machine code is there."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import operator
from collections.abc import Iterator
from time import perf_counter, thread_time
from typing import Any

from tracelab import backlog, policy
from tracelab.backend.abi.layout import Specification, UnfitError
from tracelab.backend.abi.tuning import Tuning, default_tuning
from tracelab.backend.kernels.kernel import Kernel, KernelContext, Results, Runner, StrictKernel
from tracelab.backend.kernels.remainders import Polled, Remainder
from tracelab.backend.kernels.saved_kernels import SavedKernels
from tracelab.backend.machine.code import lock
from tracelab.graph import safepoints
from tracelab.graph.graph import Graph
from tracelab.graph.ir import Block, Op
from tracelab.timeline.records import MoveRecord
from tracelab.timing.clock import compiling

_PENDING = "its kernel is being compiled in the background"


class _NotReady(BaseException):
    """A loop's remainder has no machine code yet, so the loop goes on as it is."""

    def __init__(self, task: backlog.Task | None) -> None:
        self.task = task


class BackgroundKernel(Kernel):
    def __init__(self, name: str, body: Block, context: KernelContext) -> None:
        super().__init__(name, body, context)
        assert context.trace is not None
        self._trace = context.trace
        self._task: backlog.Task | None = None
        self._missed, self._missed_seconds = 0, 0.0  # The calls in NumPy since the last move.

    def _new_strict(self) -> Kernel:
        return _BackgroundStrictKernel(f"{self.name}_strict", self.graph.body, self._context)

    @property
    def is_native(self) -> bool:
        return bool(self.variants or (self._strict and self._strict.variants))

    def retire(self, reason: str) -> None:
        """Not while another kernel is being compiled, since that would mean waiting."""
        if lock.acquire(blocking=False):
            try:
                super().retire(reason)
            finally:
                lock.release()

    def _find_variant(self, args: Results) -> Any:
        if self._task is None and not (self.variants or self._instead) and self._decisions.is_made:
            with lock:
                self._restore(args)
        is_compiling = self._task is not None and not self._task.is_done
        if self._task is not None:
            self._task.check()
        if (result := self._run_fitting(args)) is not None or self._instead is not None:
            return result
        if is_compiling:
            backlog.attend()
            return self._run_meanwhile(args)
        with compiling(self.spot.file, self.spot.line):
            is_stored = self._request(args)
        return self._run_fitting(args) if is_stored else self._run_meanwhile(args)

    def _run_fitting(self, args: Results) -> Any:
        for variant in self.variants:
            began = perf_counter()
            if (result := variant.run(*args)) is not None:
                self._native = variant.run
                if self._missed:
                    self._record_move(perf_counter() - began)
                return result
        return None

    def _record_move(self, seconds: float) -> None:
        before, self._missed, self._missed_seconds = (self._missed, self._missed_seconds), 0, 0.0
        file, line, *_ = self.graph.body.nodes[0].origin
        self._trace.add_move(MoveRecord(self.name, file, line, "call", *before, 1, seconds))

    def _request(self, args: Results) -> bool:
        """Order a variant for arguments like these. True if the cache had it."""
        try:
            specification = self._specify(args, default_tuning(self._context.options))
        except UnfitError as unfit:
            if not self.variants:
                self._record(str(unfit))
            return False
        if self._context.options.cache and lock.acquire(blocking=False):
            try:
                # Mostly a miss. Whatever else goes wrong does so again in the task.
                with contextlib.suppress(Exception):
                    if len(self.variants) < policy.MOST_VARIANTS:
                        self._adopt([*self.variants, self._variant(specification, stored=True)])
                        return True
            finally:
                lock.release()
        work = functools.partial(self._build, specification, len(self.variants))
        task = backlog.Task(work, len(self._nodes))
        if not self.variants and not self._context.is_remainder:
            self._record(_PENDING)
        self._trace.expect(task)
        backlog.add(task)
        self._task = task
        return False

    def _build(self, specification: Specification, known: int) -> None:
        with lock:
            if len(self.variants) == known and self._instead is None:
                self._compile(lambda: self._variant(specification), None)
                # Its first native calls are the ones that take care over floating-point flags.
                self._calls, self._state = 0, None
        self._trace.announce()

    def _run_meanwhile(self, args: Results) -> Results:
        task = self._task
        if self._context.is_remainder:
            raise _NotReady(task)
        run, rests = self._interim
        loops: list[_RunningLoop] = []
        for rest in rests:
            loops.append(_RunningLoop(rest, None if rest.outer is None else loops[rest.outer]))
            args += itertools.chain.from_iterable(loops[-1].batches()), loops[-1].move
        began, used = perf_counter(), thread_time()
        try:
            return self._evaluate(run, args)
        finally:
            seconds = perf_counter() - began - sum(loop.native_seconds for loop in loops)
            if task is not None:
                task.seconds_in_numpy += min(seconds, thread_time() - used)
            if not any([loop.close() for loop in loops]):  # noqa: C419 - each must be closed
                self._missed += 1
                self._missed_seconds += seconds

    @functools.cached_property
    def _interim(self) -> tuple[Runner, list[_Rest]]:
        polled = Polled(self.graph.body)
        if not polled.remainders:
            return self.graph.evaluator(), []
        rests = [_Rest(self.graph, each, self._context) for each in polled.remainders]
        graph = Graph(self.name, polled.body)
        graph.warned = self.graph.warned
        return graph.evaluator(), rests


class _BackgroundStrictKernel(BackgroundKernel, StrictKernel):
    pass


class _RestOfRange(BackgroundKernel):
    def _specify(self, args: Results, tuning: Tuning) -> Specification:
        """The trip at which it was asked for must not decide what the cache is asked."""
        return super()._specify((0, *args[1:]), tuning)


class _Rest:
    """A loop's remainder, which becomes a kernel only if the loop is seen to run for long."""

    def __init__(self, whole: Graph, remainder: Remainder, context: KernelContext) -> None:
        self.loop, self._body, self.outer = remainder
        self.name = f"{whole.name}_loop{self.loop.id}"
        self._whole = whole
        self.context = context

    @functools.cached_property
    def kernel(self) -> BackgroundKernel:
        context = dataclasses.replace(self.context, saved=SavedKernels(), is_remainder=True)
        kind = _RestOfRange if self.loop.op is Op.FOR else BackgroundKernel
        kernel = kind(self.name, self._body, context)
        kernel.graph.warned = self._whole.warned
        return kernel


class _RunningLoop:
    """One loop during one call in NumPy. An inner loop runs many times in that."""

    def __init__(self, rest: _Rest, outer: _RunningLoop | None) -> None:
        self._rest, self._outer = rest, outer
        self._batch: Iterator[bool] = iter(())
        self._dealt = 0
        self._began = 0.0
        self._since = 0.0  # When the run that is under way began, in processor time.
        self._task: backlog.Task | None = None
        self._move: MoveRecord | None = None
        # The trips for which it did not share the GIL with the compiler, and their seconds.
        self._undisturbed = 0, 0.0
        self._is_ready = False
        self.native_seconds = 0.0

    @property
    def trips(self) -> int:
        return self._dealt - operator.length_hint(self._batch)

    def batches(self) -> Iterator[Iterator[bool]]:
        """Its ticks, in batches that last about as long as the time between two polls."""
        self._began = last = perf_counter()
        self._since = thread_time()
        size, run = 1, self._outer and self._outer.trips
        while True:
            yield self._deal(False, size)
            now = thread_time()
            seconds = perf_counter() - last
            if not backlog.is_working():
                self._undisturbed = self._undisturbed[0] + size, self._undisturbed[1] + seconds
            size = safepoints.trips_until_poll(size, seconds)
            if run != (run := self._outer and self._outer.trips):
                self._since = now
            if self.is_due(now - self._since):
                yield self._deal(True, 1)
                while self._is_ready:
                    yield self._deal(True, 1)
            last = perf_counter()

    def is_due(self, seconds: float) -> bool:
        return policy.is_long_loop(seconds, is_inner=self._outer is not None)

    def _deal(self, tick: bool, count: int) -> Iterator[bool]:
        self._batch = itertools.repeat(tick, count)
        self._dealt += count
        return self._batch

    def move(self, *args: Any) -> Results:
        began, self._is_ready = perf_counter(), True
        try:
            return True, *self._rest.kernel(*args)
        except _NotReady as signal:
            self._is_ready, self._task = False, signal.task
            if signal.task is not None:
                signal.task.seconds_in_numpy = thread_time() - self._since
            return False, *[None] * len(self._rest.loop.results)
        finally:
            if self._is_ready and self._rest.kernel.is_native:
                self.native_seconds += (seconds := perf_counter() - began)
                self._move = self._move or self._describe(args, began - self._began, seconds)

    def _describe(self, args: Results, before: float, after: float) -> MoveRecord:
        loop, left = self._rest.loop, 0
        if loop.op is Op.FOR and self._outer is None:
            given = dict(zip(self._rest.kernel.graph.body.params, args, strict=True))
            stop, step = (given.get(bound, bound) for bound in loop.args[1:3])
            may_end_early = any(each.op in _WAYS_OUT for each in loop.blocks[0].walk())
            left = 0 if may_end_early else -((args[0] - stop) // step)
        file, line, *_ = loop.origin
        if (trips := self._undisturbed[0]) > 0:
            before = min(before, self._undisturbed[1] / trips * (self.trips - 1))
        return MoveRecord(self._rest.name, file, line, "trip", self.trips - 1, before, left, after)

    def close(self) -> bool:
        """The call is over. Gives whether the loop moved."""
        if self._task is not None:
            self._task.drop()
        if self._move is not None and (trace := self._rest.context.trace):
            trace.add_move(self._move)
        return self._move is not None


_WAYS_OUT = (Op.BREAK, Op.EXIT, Op.FAIL)
