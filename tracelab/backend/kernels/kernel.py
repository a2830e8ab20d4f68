"""A run of nodes as the graph calls it: native code where that fits, and NumPy otherwise."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tracelab import policy
from tracelab.backend.abi.deopt import ExitKind
from tracelab.backend.abi.layout import Specification, UnfitError, observe
from tracelab.backend.abi.tuning import RefusedError, Tuning, default_tuning
from tracelab.backend.check.comparison import Difference, compare
from tracelab.backend.check.reduce import COMPILING_FAILED, Compile, diagnose
from tracelab.backend.kernels import autotune
from tracelab.backend.kernels.fp_errors import Floating
from tracelab.backend.kernels.saved_kernels import SavedKernels
from tracelab.backend.kernels.variant import Outcome, Variant
from tracelab.backend.machine.budget import TimeLimitError
from tracelab.backend.machine.code import lock
from tracelab.backend.machine.faults import warn_once
from tracelab.backend.select.aliases import Aliases
from tracelab.backend.select.intrinsics import Draws
from tracelab.backend.select.legality import has_hidden_effect, runs_in_python
from tracelab.backend.select.strict import strict_form
from tracelab.cpython.warning_state import filters
from tracelab.errors import InternalError
from tracelab.graph import ops
from tracelab.graph.graph import Graph
from tracelab.graph.ir import UNDEFINED, Block, Failure, Node, Op, SideExit, values_of
from tracelab.graph.spots import main_spot
from tracelab.graph.types import ArrayType, ScalarType
from tracelab.settings import Options, config
from tracelab.timeline.records import KernelRecord
from tracelab.timeline.trace import Trace
from tracelab.timing.clock import compiling

Results = tuple[Any, ...]
Runner = Callable[..., Results]

# On its first calls, a kernel that writes to this few bytes keeps a copy. If it raises a
# floating-point flag, NumPy can then be asked what to warn of.
_CAREFUL_CALLS, _CAREFUL_BYTES = 3, 1 << 20


@dataclass(frozen=True)
class KernelContext:
    """What a kernel needs from the graph that it is part of."""

    options: Options
    report: Callable[[KernelRecord], None]
    # Compiles nodes again, with one of them left to NumPy for the given reason.
    without: Callable[[Graph, Node, str], Runner]
    saved: SavedKernels
    for_diagnosis: Compile | None  # None for the kernels that a diagnosis itself tries out.
    skipped: Sequence[str]  # The passes that a diagnosis leaves out.
    trace: Trace | None = None  # If its kernels are compiled in the background.
    is_remainder: bool = False  # The kernel is the rest of a loop that is running in NumPy.


def _unbuilt(*args: Any) -> None:
    """No arguments fit a kernel that has yet to be compiled."""


class Kernel:
    _FORM: tuple[int, ...] = ()  # It tells the decisions of the same nodes apart.

    def __init__(self, name: str, body: Block, context: KernelContext) -> None:
        self.name = name
        self.graph = Graph(name, body)
        self.variants: list[Variant] = []
        self._context = context
        nodes = list(body.walk())
        self.spot = main_spot(nodes, "native")  # Where its time is shown.
        self._read = {
            value for node in nodes if node.op not in ops.EXITS for value in values_of(node)
        }
        writes = Aliases(body, {}).writes
        self._written = [place for place, param in enumerate(body.params) if param in writes]
        self._draws = Draws(nodes, body.params)
        # A trial run would use up random numbers, or append to a list.
        self._repeatable = not any(map(has_hidden_effect, nodes))
        self._has_effects = bool(self._written) or not self._repeatable
        self._floating = Floating(nodes)
        self._nodes = {node.id: node for node in nodes if node.op is not Op.RETURN}
        self._decisions = context.saved.decisions((*self._FORM, *self._nodes))
        self._native: Callable[..., Any] = _unbuilt
        self._instead: Runner | None = None  # Set once it will not be compiled again.
        self._calls = self._failures = 0
        self._seconds = 0.0
        self._state: object = None  # The `np.errstate` under which it is known to need no care.
        self._strict: Kernel | None = None
        self._has_met_underflow = False
        self._latest: KernelRecord | None = None

    def __call__(self, *args: Any) -> Results:
        self._calls += 1
        if self._calls == policy.RACE_CALL:
            self._race(args)
        floating = self._floating
        is_settled = self._state is floating.error_state()
        if is_settled and (not floating.watched or floating.filters == filters()):
            result = self._native(*args)
            return result if type(result) is tuple else self._resolve(result, args)
        return self._call_with_care(args)

    def _call_with_care(self, args: Results) -> Results:
        floating = self._floating
        floating.refresh()
        if floating.underflows or floating.raises:
            self._state = None
            return self._call_strictly(args)
        undo = None
        undoable = self._written and self._repeatable
        if undoable and floating.watched and self._calls <= _CAREFUL_CALLS:
            targets = [args[place] for place in self._written if type(args[place]) is np.ndarray]
            if sum(target.nbytes for target in targets) <= _CAREFUL_BYTES:
                undo = [(target, target.copy()) for target in targets]
        if undo is None:
            self._state = floating.state
        return self._resolve(self._native(*args), args, undo)

    def _call_strictly(self, args: Results) -> Results:
        if not self._floating.underflows:
            if self._strict is None:
                self._strict = self._new_strict()
            return self._strict(*args)
        if not self._has_met_underflow:
            self._has_met_underflow = True
            reason = "`np.errstate` asks about underflow, which a kernel cannot detect"
            name, nodes = f"{self.name}_underflow", tuple(self._nodes)
            self._context.report(KernelRecord(name, nodes, False, "", 0.0, False, reason))
        return self._evaluate(self.graph, args)

    def _new_strict(self) -> Kernel:
        return StrictKernel(f"{self.name}_strict", self.graph.body, self._context)

    def _resolve(
        self, result: Any, args: Results, undo: Sequence[tuple[Any, Any]] | None = None
    ) -> Results:
        if result is None and (result := self._find_variant(args)) is None:
            return self._evaluate(self._instead or self.graph, args)
        if type(result) is tuple:
            return result
        outcome: Outcome = result
        exit, flags, collected, error = outcome
        floating = self._floating
        if exit.kind is ExitKind.FAIL and error is None:
            self._count_failure()
            if exit.number is None and not self._has_effects:
                if self._latest and not self._latest.reason:
                    self._record("it met a case that it leaves to Python", native=True)
                return self._evaluate(self.graph, args)
        if flags:
            self._report_flags(flags, args, collected)
        if flags & floating.watched and error is None:
            if (undo is not None or not self._has_effects) and floating.worth_asking(flags):
                for target, before in undo or ():
                    target[...] = before
                return floating.ask(flags, lambda: self._evaluate(self.graph, args))
            floating.warn(flags)
        cause = f"`{self.name}` met a case that it leaves to Python"
        try:
            if exit.deopt is None:
                raise error or Failure(cause)
            values: Results = exit.deopt.values(collected, args)
            if exit.number is None:
                return values
            raise SideExit(exit.number, values, error, cause if exit.kind is ExitKind.FAIL else "")
        finally:
            # The error's traceback holds this frame. A cycle would keep the arguments alive.
            del error, outcome, result

    def _report_flags(self, flags: int, args: Results, collected: list[Any]) -> None:
        given = [arg for place, arg in enumerate(args) if place not in self._written]
        made = [*collected, *(args[place] for place in self._written)]
        if (events := self._floating.news(flags, given, made)) and self._latest:
            self._report(replace(self._latest, flags=events))

    def _report(self, record: KernelRecord) -> None:
        self._latest = record
        self._context.report(record)

    @staticmethod
    def _evaluate(run: Runner, args: Results) -> Results:
        try:
            return run(*args)
        except SideExit as exit:
            if exit.exit != 0:
                raise
            # The checkpoint in force is the caller's.
            error = exit.error or Failure(exit.cause)
        try:
            raise error
        finally:
            del error

    def _find_variant(self, args: Results) -> Any:
        """Run the variant that fits, compiling one if need be. None if there can be none."""
        tried = 0
        while True:
            for variant in self.variants[tried:]:
                tried += 1
                if (result := variant.run(*args)) is not None:
                    self._native = variant.run
                    return result
            if self._instead is not None:
                return None
            with compiling(self.spot.file, self.spot.line), lock:
                if tried < len(self.variants):
                    continue
                if self._instead is not None:
                    return None
                if self._restore(args):
                    continue
                if not self._compile(lambda: self._best_variant(args), args):
                    return None
            if (result := self.variants[tried].run(*args)) is not None:
                self._native = self.variants[tried].run
            return result

    def _restore(self, args: Results) -> bool:
        """Repeat what the kernel did in the process that it was saved from, if it was."""
        decisions = self._decisions
        if self.variants or not decisions.is_made:
            return False
        try:
            variants = [self._variant(specification) for specification in decisions.variants]
        except TimeLimitError as overtime:
            self._close(str(overtime))
            return True
        except Exception as error:
            self._fail(error, args)
            return True
        if variants:
            self._adopt(variants)
        if decisions.closed:
            reason, node = decisions.closed
            self._close(reason, None if node is None else self._nodes[node])
        return True

    def _close(self, reason: str, node: Node | None = None) -> None:
        """Compile no more variants. Other calls run in NumPy, or only `node` does."""
        self._decisions.closed = reason, node.id if node else None
        if node is None:
            self._record(reason, native=bool(self.variants))
            self._instead = self.graph
            return
        if not self.variants:
            self._context.report(KernelRecord(self.name, (), False, "", 0.0, False, reason))
        self._instead = self._context.without(self.graph, node, reason)

    def _compile(self, build: Callable[[], Variant | None], args: Results | None) -> bool:
        """Without the `args`, a fault cannot be narrowed down."""
        if len(self.variants) >= policy.MOST_VARIANTS:
            self._close("it has met too many layouts")
            return False
        try:
            variant = build()
        except UnfitError as unfit:
            if not self.variants:
                self._record(str(unfit))
            return False
        except RefusedError as refusal:
            self._close(str(refusal), refusal.node)
            return False
        except TimeLimitError as overtime:
            self._close(str(overtime))
            return False
        except Exception as error:
            self._fail(error, args)
            return False
        if variant is None:
            self._close("autotuning found NumPy faster")
            return False
        self._adopt([*self.variants, variant])
        return True

    def _fail(self, error: Exception, args: Results | None) -> None:
        """It could not be compiled or linked."""
        self._instead = self.graph
        cause = f"{type(error).__name__}: {error}"
        self._record_fault(args, Difference(f"{COMPILING_FAILED}: {cause}"))
        if not config.suppress_errors:
            raise InternalError(f"`{self.name}` could not be compiled: {error!r}") from error
        if self._context.for_diagnosis:
            warn_once(cause, self.graph.body.nodes[0].origin)

    def _adopt(self, variants: list[Variant]) -> None:
        """They come into use last, so that whatever an interrupt cuts short is done again."""
        self._context.saved.keys.update(variant.key for variant in variants)
        self._decisions.variants = [variant.specification for variant in variants]
        self._record(native=True, variants=variants)
        self.variants = variants

    def _best_variant(self, args: Results) -> Variant | None:
        options = self._context.options
        if not (options.autotune and self._repeatable):
            return self.build(args, default_tuning(options, self._context.skipped))
        build = functools.partial(self.build, args)
        choice = autotune.tune(self.graph, build, args, bool(self._written), options)
        self._decisions.chosen, self._decisions.timings = choice.name, choice.timings
        return choice.variant

    def build(self, args: Results, tuning: Tuning) -> Variant:
        """Compile for arguments like these."""
        return self._variant(self._specify(args, tuning))

    def _specify(self, args: Results, tuning: Tuning) -> Specification:
        body = self.graph.body
        read = {place: each.type for place, each in enumerate(body.params) if each in self._read}
        types = [read.get(place) for place in range(len(args))]
        arrays = [type if isinstance(type, ArrayType) else None for type in types]
        latest = self.variants[-1].specification.layouts if self.variants else None
        layouts = observe(arrays, args, self._written, latest)
        numbers = {place: args[place] for place in read if isinstance(read[place], ScalarType)}
        for place, number in numbers.items():
            if number is not UNDEFINED and type(number) is not read[place].cls:  # type: ignore[union-attr]
                raise UnfitError("a number is not of the type that was traced")
            if type(number) is int and not -(2**63) <= number < 2**63:
                raise UnfitError("an integer does not fit in 64 bits")
        return Specification(layouts, numbers, tuning)

    def _variant(self, specification: Specification, *, stored: bool = False) -> Variant:
        body, cache = self._native_body(), self._context.options.cache
        variant = Variant(self.name, body, specification, self._written, cache, only_stored=stored)
        variant.run = self._draws.guarded(variant.run)
        self._seconds += variant.seconds
        return variant

    def _native_body(self) -> Block:
        return self.graph.body

    def _race(self, args: Results) -> None:
        if not self._has_effects and autotune.loses_to_numpy(self.graph, self._native, args):
            self.retire("retired: NumPy was faster")

    def _count_failure(self) -> None:
        self._failures += 1
        if policy.fails_too_often(self._failures, self._calls):
            self.retire(f"retired: it handed back on {self._failures} of {self._calls} calls")

    def retire(self, reason: str) -> None:
        """From now on, run in NumPy."""
        with lock:
            self._record(reason)
            self._instead, self._native, self.variants = self.graph, _unbuilt, []
            self._decisions.variants, self._decisions.closed = [], (reason, None)

    def _record_fault(self, args: Results | None, found: Difference) -> str:
        """Report the kernel as faulty, with a script that shows it. Gives the reason."""
        reason, script = found.text, ""
        if args is not None and (compile := self._context.for_diagnosis):
            reason, script = diagnose(self.graph, args, found, self._context.options, compile)
        self._record(reason, script)
        return reason

    def _record(
        self,
        reason: str = "",
        reproducer: str = "",
        *,
        native: bool = False,
        variants: Sequence[Variant] = (),
    ) -> None:
        """A kernel that is `native` has a reason if some of its calls are not."""
        variants = variants or self.variants
        if native and reason:
            reason = f"some calls run in NumPy: {reason}"
        called = {node.id for variant in variants for node in variant.callouts}
        nodes = tuple(
            id for id, node in self._nodes.items() if id not in called and not runs_in_python(node)
        )
        source = "\n\n".join(variant.source for variant in variants)
        cached = bool(variants) and all(variant.code.cached for variant in variants)
        record = KernelRecord(self.name, nodes, native, source, self._seconds, cached, reason)
        chosen, timings = self._decisions.chosen, self._decisions.timings
        record = replace(record, timings=timings, chosen=chosen, reproducer=reproducer)
        record = replace(record, flags=self._latest.flags if self._latest else ())
        self._report(replace(record, passes=variants[-1].passes) if variants else record)


class StrictKernel(Kernel):
    """It stands in for a kernel while floating-point events are errors. See `strict`."""

    _FORM = (-1,)

    def __call__(self, *args: Any) -> Results:
        self._calls += 1
        self._floating.refresh()
        return self._resolve(self._native(*args), args)

    def _native_body(self) -> Block:
        return strict_form(self.graph.body, self._has_effects)

    def _close(self, reason: str, node: Node | None = None) -> None:
        super()._close(reason, node and self._nodes.get(node.id))


class CheckedKernel(Kernel):
    """For `check=True`: before each call, it runs on copies both natively and in NumPy."""

    def __call__(self, *args: Any) -> Results:
        run = super().__call__
        comparable = self._instead is None and self._repeatable
        if comparable and (found := compare(self.graph, run, args)):
            message = f"`{self.name}` differs from NumPy: {self._record_fault(args, found)}"
            self._instead, self._native, self.variants = self.graph, _unbuilt, []
            if not config.suppress_errors:
                raise InternalError(message)
            warnings.warn(f"{message}. It runs in NumPy from now on.", RuntimeWarning, 2)
        return run(*args)
