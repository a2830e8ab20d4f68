"""Emits a kernel as a builtin function: `kernel(handler, undefined, calls, *arguments)`.

It gives None if the arguments do not fit it, and a tuple if all went well and its results are
numbers and new arrays. Otherwise it gives `handler(exit, flags, address, error)`, which it calls
while the words that the exit saved at that address, and the memory they point to, still exist.
At the safepoints of a long loop it calls `handler(exit)`, and leaves there if that raises.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from llvmlite import ir

from tracelab.backend import elements
from tracelab.backend.abi.deopt import ENTRY, LONG_RUN, WORD, Exit, ExitKind
from tracelab.backend.abi.thresholds import thresholds
from tracelab.backend.codegen import support as runtime
from tracelab.backend.codegen.function import Function
from tracelab.backend.codegen.hints import Hints
from tracelab.backend.codegen.items import Items
from tracelab.backend.codegen.support import support
from tracelab.backend.codegen.values import llvm_type
from tracelab.backend.loops.bounds import guess
from tracelab.backend.loops.expr import INT_MAX, POINTER, Expr, Var, product
from tracelab.backend.loops.statements import (
    Access,
    Allocate,
    Callout,
    Guard,
    InterruptCheck,
    Invoke,
    Leave,
    ParallelFor,
    Program,
    Release,
    Safepoint,
    Storage,
    buffers,
    statements,
)
from tracelab.backend.machine import capi, flags, pool
from tracelab.backend.machine.emitting import (
    I1,
    I8,
    I64,
    PTR,
    VOID,
    add_attributes,
    byte_offset,
    call,
    empty_cell,
    i32,
    i64,
    is_null,
    stack_array,
    stack_slot,
)

_OWN_ARGUMENTS = 3
_REPORTED = elements.DIVIDE | elements.OVERFLOW | elements.INVALID


def module_of(program: Program, threads: bool) -> ir.Module:
    module = ir.Module()
    _Kernel(module, program, threads).finish()
    if not program.aligned:
        for function in module.functions:
            for instruction in (each for block in function.blocks for each in block.instructions):
                if "tbaa" in instruction.metadata:  # As every access to an array has.
                    instruction.align = 1
    return module


def _missing(var: Var) -> None:
    raise LookupError(f"`{var.name}` is used where it is not defined")


class _Kernel(Function):
    def __init__(self, module: ir.Module, program: Program, threads: bool) -> None:
        function = ir.Function(module, capi.FASTCALL, ENTRY)
        super().__init__(function, Hints(module, buffers(program.body)), _missing)
        self._program, self._threads = program, threads
        self._numbered = program.exits()
        self._exits: dict[Exit, ir.Block] = {}
        builder, args = self.builder, function.args[1]
        self._handler, self.values.undefined = (capi.argument(builder, args, n) for n in (0, 1))
        self._calls = capi.argument(builder, args, 2)
        for place, var in enumerate(program.arguments, _OWN_ARGUMENTS):
            self.values.define(var, capi.argument(builder, args, place))

        sites = [each for each in statements(program.body) if isinstance(each, Allocate)]
        self._owned: list[ir.Value] = []  # Cells that hold a reference until the kernel ends.
        self._pools = {
            site.buffer.pointer: site.pool or site.buffer.pointer
            for site in sites
            if site.storage is Storage.SCRATCH
        }
        self._slot_counts = dict.fromkeys(self._pools.values(), 1)
        for site in sites:
            if pool := self._pools.get(site.buffer.pointer):
                self._slot_counts[pool] = max(self._slot_counts[pool], len(site.avoid) + 1)
        *starts, self._slot_count = itertools.accumulate(self._slot_counts.values(), initial=0)
        self._first_slots = dict(zip(self._slot_counts, starts, strict=True))
        self._slots = self._zeroed(self._slot_count * runtime.SLOT_BYTES)
        self._frame = self._zeroed(runtime.FRAME_BYTES)
        self._budget = stack_array(builder, I64, [i64(runtime.BEFORE_UNLOCKING)])

    def _zeroed(self, size: int) -> ir.Value:
        memory = stack_slot(self.builder, I64, size // 8 + 1)
        call(self.builder, "llvm.memset.p0.i64", VOID, memory, I8(0), i64(size), I1(0))
        return memory

    def finish(self) -> None:
        builder, exits = self.builder, self._numbered
        self.block(self._program.checks)
        elements.clear_flags(builder)
        self.block(self._program.body)
        builder.unreachable()

        words = max(len(exit.words) for exit in exits)
        record = stack_slot(builder, I64, WORD // 8 * words + 1)
        report, done = builder.append_basic_block("report"), builder.append_basic_block("done")
        with builder.goto_block(report):
            number = builder.phi(I64)
        with builder.goto_block(done):
            result = builder.phi(PTR)
        for exit, block in self._exits.items():
            builder.position_at_end(block)
            if exit.kind is ExitKind.MISS:
                builder.ret(capi.none(builder))
                continue
            with self.values.scope():
                self._save(exit, record)
                if exit.kind is ExitKind.RETURN and self._program.results is not None:
                    raised = builder.and_(elements.read_flags(builder), i32(_REPORTED))
                    with builder.if_then(builder.icmp_signed("==", raised, i32(0)), likely=True):
                        self._hold()
                        with builder.if_then(builder.not_(capi.check_signals(builder)), True):
                            result.add_incoming(self._boxed(self._program.results), builder.block)
                            builder.branch(done)
            number.add_incoming(i64(exits.index(exit)), builder.block)
            builder.branch(report)
        builder.position_at_end(report)
        result.add_incoming(self._report(number, record), builder.block)
        builder.branch(done)

        builder.position_at_end(done)
        if self._slot_count:
            support(builder, "release_all", VOID, self._slots, i64(self._slot_count))
        for cell in self._owned:
            capi.decref(builder, builder.load(cell, typ=PTR))
        builder.ret(result)

    def _save(self, exit: Exit, record: ir.Value) -> None:
        for place, word in enumerate(exit.words):
            value, address = self.values[word], byte_offset(self.builder, record, WORD * place)
            if word.type == POINTER:
                self.builder.store(value, address)
                continue
            elements.store(self.builder, value, address, word.type)
            if word.type.dtype.kind in "fc":
                elements.keep(self.builder, value)

    def _hold(self) -> None:
        builder = self.builder
        with builder.if_then(
            builder.not_(is_null(builder, builder.load(self._frame, typ=PTR))), False
        ):
            support(builder, "hold", VOID, self._frame)
            budget = i64(runtime.BEFORE_UNLOCKING)
            if self._jumps:
                left = builder.load(self._budget, typ=I64)
                budget = call(builder, "llvm.smin.i64", I64, left, i64(runtime.WHILE_LOCKED))
            builder.store(budget, self._budget)

    def _box(self, expr: Expr) -> ir.Value:
        """A new reference, or NULL."""
        value = self.values[expr]
        if expr.type != POINTER:
            return elements.box(self.builder, value, expr.type)
        capi.incref(self.builder, value)
        return value

    def _boxed(self, results: list[Expr]) -> ir.Value:
        self._hold()
        return capi.new_tuple(self.builder, [self._box(result) for result in results])

    def _report(self, number: ir.Value, record: ir.Value) -> ir.Value:
        builder = self.builder
        raised = builder.zext(builder.and_(elements.read_flags(builder), i32(_REPORTED)), I64)
        is_long = builder.icmp_signed(">", capi.field(builder, self._frame, 8, I64), i64(1))
        long = builder.select(is_long, i64(LONG_RUN), i64(0))
        news = builder.or_(raised, long)
        return support(builder, "report", PTR, self._frame, self._handler, number, news, record)

    def _leave_unless(self, condition: ir.Value, exit: Exit) -> None:
        onward = self.builder.append_basic_block()
        branch = self.builder.cbranch(condition, onward, self._block_of(exit))
        branch.set_weights([1 << 20, 1])
        self.builder.position_at_end(onward)

    def _block_of(self, exit: Exit) -> ir.Block:
        if exit not in self._exits:
            self._exits[exit] = self.builder.append_basic_block(exit.kind.name.lower())
        return self._exits[exit]

    def emit_guard(self, statement: Guard) -> None:
        self._leave_unless(self.values[statement.condition], statement.exit)

    def emit_leave(self, statement: Leave) -> None:
        self.go(self._block_of(statement.exit))

    def emit_safepoint(self, statement: Safepoint) -> None:
        builder = self.builder
        left = builder.sub(builder.load(self._budget, typ=I64), self.values[statement.work])
        builder.store(left, self._budget)
        with builder.if_then(builder.icmp_signed("<", left, i64(0)), likely=False):
            if statement.exit is None:
                renewed = support(builder, "unlock", I64, self._frame, left)
                # In a loop, only one that can leave renews the budget, or it might never fire.
                if not self._jumps:
                    builder.store(renewed, self._budget)
                return
            place = i64(self._numbered.index(statement.exit))
            interrupted = support(builder, "safepoint", I1, self._frame, self._handler, place)
            self._leave_unless(builder.not_(interrupted), statement.exit)
            builder.store(i64(runtime.BETWEEN_SIGNALS), self._budget)

    def emit_interruptcheck(self, statement: InterruptCheck) -> None:
        assert statement.exit is not None
        builder, place = self.builder, byte_offset(self.builder, self._frame, runtime.UNHEARD_AT)
        with _overdue(builder, place, self.values[statement.work]):
            raised = support(builder, "tick", I1, self._frame)
            self._leave_unless(builder.not_(raised), statement.exit)

    def _slot(self, pointer: Var) -> ir.Value:
        """The first of its pool."""
        place = self._first_slots[self._pools[pointer]]
        return byte_offset(self.builder, self._slots, place * runtime.SLOT_BYTES)

    def emit_allocate(self, statement: Allocate) -> None:
        builder, values, buffer = self.builder, self.values, statement.buffer
        itemsize = buffer.type.dtype.itemsize
        if statement.exit is None:
            super().emit_allocate(statement)
        elif statement.storage is Storage.SCRATCH:
            slot = self._slot(buffer.pointer)
            if statement.avoid:
                avoid = stack_array(builder, PTR, [values[each] for each in statement.avoid])
                slot = support(builder, "spare", PTR, slot, avoid, i64(len(statement.avoid)))
            size = values[product(buffer.shape) * itemsize]
            memory = support(builder, "reserve", PTR, slot, size, I1(statement.zeroed))
            self._leave_unless(builder.not_(is_null(builder, memory)), statement.exit)
            values.define(buffer.pointer, memory)
        else:
            assert buffer.owner is not None
            self._hold()
            shape = [values[length] for length in buffer.shape]
            strides = [values[stride * itemsize] for stride in buffer.strides]
            array = capi.new_array(
                builder, buffer.type.dtype, shape, strides if shape[1:] else None, statement.zeroed
            )
            with builder.if_then(is_null(builder, array), likely=False):
                capi.clear_error(builder)
                builder.branch(self._block_of(statement.exit))
            self._own(array, [values[each] for each in statement.avoid])
            values.define(buffer.owner, array)
            values.define(buffer.pointer, capi.array_data(builder, array))

    def emit_invoke(self, statement: Invoke) -> None:
        if statement.needs_gil:
            self._hold()
        began = support(self.builder, "nanoseconds", I64) if statement.is_timed else None
        super().emit_invoke(statement)
        if began is not None:
            support(self.builder, "charge", VOID, self._budget, began)
        if statement.exit is not None:
            done = self.builder.icmp_signed("!=", self.values[statement.var], i64(0))
            self._leave_unless(done, statement.exit)

    def emit_callout(self, statement: Callout) -> None:
        builder = self.builder
        self._hold()
        args = [self._box(arg) for arg in statement.args]
        for arg in args:
            self._own(arg)
            self._leave_unless(builder.not_(is_null(builder, arg)), statement.exit)
        function = capi.tuple_item(builder, self._calls, statement.number)
        # Only the clock knows how much work a call on arrays was. Appending is always brief.
        is_timed = not statement.name.endswith("append")
        began = support(builder, "nanoseconds", I64) if is_timed else None
        with flags.preserved(builder):
            result = capi.call_object(builder, function, args)
        if began is not None:
            support(builder, "charge", VOID, self._budget, began)
        self._leave_unless(builder.not_(is_null(builder, result)), statement.exit)
        self._own(result)
        self.values.define(statement.var, result)

    def emit_access(self, statement: Access) -> None:
        self._hold()
        require = functools.partial(self._leave_unless, exit=statement.exit)
        results = Items(self.values, statement, require, self._own).emit()
        for var, result in zip(statement.results, results, strict=True):
            self.values.define(var, result)

    def _own(self, obj: ir.Value, avoid: Sequence[ir.Value] = ()) -> None:
        """Keep a new reference, in place of an earlier one from here that is not to be avoided."""
        builder = self.builder
        *others, chosen = cells = [empty_cell(builder) for _ in range(len(avoid) + 1)]
        self._owned += cells
        for cell in others:
            held = builder.load(cell, typ=PTR)
            free = [builder.icmp_unsigned("!=", held, taken) for taken in avoid]
            spare = builder.or_(is_null(builder, held), functools.reduce(builder.and_, free))
            chosen = builder.select(spare, cell, chosen)
        capi.decref(builder, builder.load(chosen, typ=PTR))
        builder.store(obj, chosen)

    def emit_release(self, statement: Release) -> None:
        pointer = statement.buffer.pointer
        count = i64(self._slot_counts[self._pools[pointer]])
        support(self.builder, "release_all", VOID, self._slot(pointer), count)

    def emit_parallelfor(self, statement: ParallelFor) -> None:
        builder, values = self.builder, self.values
        nest = _Nest(builder.module, values.hints, statement)
        context = stack_slot(builder, I64, (runtime.RANGE_BYTES + WORD * len(nest.captured)) // 8)
        for place, var in enumerate(nest.captured):
            builder.store(values[var], byte_offset(builder, context, _captured_at(place)))
        self.emit_safepoint(Safepoint(statement.work))
        share = i64(thresholds.thread_work if self._threads else INT_MAX)
        sizes = values[statement.stop], values[statement.work], share
        may_stop = I1(statement.interrupt is not None)
        args = self._frame, nest.function, context, *sizes, may_stop
        stopped = support(builder, "parallel_for", I1, *args)
        if statement.interrupt:
            self._leave_unless(builder.not_(stopped), statement.interrupt)


def _overdue(builder: ir.IRBuilder, count: ir.Value, work: ir.Value) -> AbstractContextManager[Any]:
    """Add to a count of work. The block runs if it is time to look for signals."""
    total = builder.add(builder.load(count, typ=I64), work)
    builder.store(total, count)
    due = builder.icmp_signed(">=", total, i64(runtime.PATIENCE))
    return builder.if_then(due, likely=False)  # type: ignore[no-any-return]


def _captured_at(place: int) -> int:
    return runtime.RANGE_BYTES + WORD * place


class _Nest(Function):
    """Runs one chunk of a `ParallelFor`. Its context holds a range, then what it `captured`."""

    def __init__(self, module: ir.Module, hints: Hints, loop: ParallelFor) -> None:
        self.function = ir.Function(module, pool.CHUNK, module.get_unique_name("nest"))
        self.function.linkage = "internal"
        add_attributes(self.function, "nounwind")
        super().__init__(self.function, hints, self._capture)
        self.values.is_nest = True
        self.captured: list[Var] = []
        builder, (context, chunk) = self.builder, self.function.args
        if any(isinstance(each, InterruptCheck) for each in statements(loop.body)):
            self._unheard = stack_array(builder, I64, [i64(0)])
            stopped = byte_offset(builder, context, runtime.STOPPED_AT)
            mark = builder.load_atomic(stopped, "monotonic", 8, typ=I64)
            self._return_if(builder.icmp_signed("!=", mark, i64(0)))
        first, end, trips = (capi.field(builder, context, 8 * place, I64) for place in range(3))
        start = builder.add(first, builder.mul(chunk, trips))
        stop = call(builder, "llvm.smin.i64", I64, builder.add(start, trips), end)
        share = Var("trips", low=0, high=loop.stop, hint=guess(loop.stop) // 2)
        self.loop(loop.var, start, stop, loop.body, share, loop.independent)
        builder.ret_void()

    def emit_interruptcheck(self, statement: InterruptCheck) -> None:
        with _overdue(self.builder, self._unheard, self.values[statement.work]):
            self.builder.store(i64(0), self._unheard)
            self._return_if(support(self.builder, "is_stopped", I1, self.function.args[0]))

    def _return_if(self, condition: ir.Value) -> None:
        with self.builder.if_then(condition, likely=False):
            self.builder.ret_void()

    def _capture(self, var: Var) -> Any:
        prologue = ir.IRBuilder()
        prologue.position_at_start(self.function.entry_basic_block)
        self.captured.append(var)
        place = _captured_at(len(self.captured) - 1)
        value = capi.field(prologue, self.function.args[0], place, llvm_type(var.type))
        value.align = 8
        return value
