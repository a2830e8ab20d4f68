"""All that the fuzzers change in the back end, or watch there."""

import contextlib
import functools
import math
import random
import re
from unittest import mock

import llvmlite.binding as llvm

import tracelab
from tracelab import backlog, policy
from tracelab.backend import compile_graph
from tracelab.backend.abi import thresholds
from tracelab.backend.abi.deopt import ENTRY
from tracelab.backend.kernels import background, building, kernel
from tracelab.backend.machine import code, compiler, host, process
from tracelab.runtime.dispatch.compiled import unit_of
from tracelab.settings import Options
from tracelab.timeline.trace import Trace

# What a kernel's listing shows.
_MARKS = {
    "threads": r"prange\(",
    "tiles": r"totals",
    "scratch memory": r"scratch\(",
    "call of Python": r"in_python\(",
}


def native_backend(reached, always, in_background=False):
    """The numba back end, which adds what it builds to the set `reached`."""

    def report(record):
        if record.native:
            reached.update(what for what, mark in _MARKS.items() if re.search(mark, record.source))
            reached.update(f"changed by {name}" for name, listing in record.passes[1:] if listing)
            if record.source.count("def ") > 1:
                reached.add("second variant of a kernel")

    options, trace = Options(cache=False, background=in_background), Trace("f", "", 0, {})
    return lambda graph: compile_graph(graph, options, report, always=always, trace=trace)


@contextlib.contextmanager
def moving(seed, reached):
    """Chance decides the trip at which a loop moves, and the call at which a kernel is there."""
    rng, request = random.Random(seed), background.BackgroundKernel._request

    def batches(loop):
        while True:
            yield loop._deal(rng.random() < (0.4 if loop._outer is None else 0.1), 1)

    def requested(kernel, args):
        request(kernel, args)
        task, kernel._task = kernel._task, None
        if task is not None and rng.random() < (0.9 if kernel._context.is_remainder else 0.1):
            task.finish()
            return True
        return False

    def add_move(trace, move):
        reached.add(f"moved at a later {move.unit}" if move.before else "moved at once")

    with (
        mock.patch.object(backlog, "add", lambda task: None),
        mock.patch.object(background._RunningLoop, "batches", batches),
        mock.patch.object(background.BackgroundKernel, "_request", requested),
        mock.patch.object(Trace, "add_move", add_move),
    ):
        yield


def postpone_traces(compiled, seed):
    """Chance decides whether each trace is taken, or CPython goes on until a later trip."""
    rng = random.Random(seed)
    allowance = unit_of(compiled).allowance = policy.Allowance()
    allowance.grant = lambda *_: policy.Attempt(math.inf, (), 0) if rng.random() < 0.4 else None


@contextlib.contextmanager
def watching():
    """Gives a set, to which what happens is added. A fault of the compiler's own is raised."""
    reached = set()

    def noting(name, what):
        method = getattr(kernel.Kernel, name)

        def noted(*args):
            result = method(*args)
            if result is not None or name == "_count_failure":
                reached.add(what)
            return result

        return mock.patch.object(kernel.Kernel, name, noted)

    with (
        mock.patch.object(tracelab.config, "suppress_errors", False),
        mock.patch.object(tracelab.config, "verify", True),
        noting("_find_variant", "ran a kernel"),
        noting("_count_failure", "handed back"),
    ):
        yield reached
    # The next program's code must not depend on how this one's was compiled.
    code.forget_code()


def lowered(names):
    return thresholds.changed(**{name: thresholds.LOWERED[name] for name in names})


def skipping(passes):
    return mock.patch.object(tracelab.config, "skipped_passes", passes)


@contextlib.contextmanager
def unverified():
    """Without the verifier and the listing after each pass, which take a quarter of the time."""
    shipped = building.text_of

    def text_of(body, header, final=True):
        return shipped(body, header) if final else "changed"

    with (
        mock.patch.object(tracelab.config, "verify", False),
        mock.patch.object(building, "text_of", text_of),
    ):
        yield


def unoptimised():
    """LLVM emits kernels as they are, which is about twenty times as fast as optimising them."""
    shipped = process.object_code

    def object_code(text, budget):
        if f'@"{ENTRY}"(' not in text:
            return shipped(text, budget)  # A module that kernels share.
        with (
            mock.patch.object(compiler, "optimise", compiler.parsed),
            mock.patch.object(compiler, "generator", lambda: mock.Mock(_tm=_machine())),
        ):
            return compiler.object_code(text)

    return mock.patch.object(process, "object_code", object_code)


@functools.cache
def _machine():
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    return llvm.Target.from_triple(host.TRIPLE).create_target_machine(
        cpu=llvm.get_host_cpu_name(),
        features=llvm.get_host_cpu_features().flatten(),
        opt=0,
        reloc="pic",
        codemodel="small",
    )
