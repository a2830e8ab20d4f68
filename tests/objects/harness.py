"""Runs functions in the object compiler alone, which then compiles at the first chance."""

import contextlib
import ctypes
import math
import traceback
import zlib
from unittest import mock

import tracelab
from tracelab import policy
from tracelab.objects.compiler import units
from tracelab.objects.compiler.builder import UNSEEN
from tracelab.runtime.dispatch.compiled import unit_of

_countdown = ctypes.c_int64()


def on_objects(function, **options):
    compiled = tracelab.jit(function, **options)
    assert unit_of(compiled).start.hand_over(is_sole=True)
    return compiled


def eager(instructions=300):
    return mock.patch.object(policy, "HOT_INSTRUCTIONS", instructions)


@contextlib.contextmanager
def quick():
    """Nothing is optimised until the session is waited for."""
    with mock.patch.multiple(policy, OPTIMISED_AT_ONCE=0, SETTLING_SECONDS=math.inf):
        yield


def object_traces(compiled):
    traces = compiled.session.snapshot().traces
    return [trace for trace in traces if any(note.kind == "objects" for note in trace.notes)]


def hot(function, *args):
    compiled = on_objects(function)
    for _ in range(2):
        compiled(*args)
    assert object_traces(compiled)
    return compiled


def outcome(function, *args):
    try:
        return function(*args)
    except Exception as error:
        entries = traceback.extract_tb(error.__traceback__)[1:]
        return type(error), str(error), [(each.name, each.lineno) for each in entries]


def work_of(compiled):
    """What the native code does, each with whether it needs no call of the C API."""
    return {node.label: node.kind != "library" for t in object_traces(compiled) for node in t.nodes}


@contextlib.contextmanager
def forced_exits(seed, share=0.06, period=23):
    """Before a `share` of the instructions, native code leaves now and then."""
    step = units._step

    def step_or_leave(b):
        place = b.frame.profile.code.co_name, b.frame.index
        if zlib.crc32(f"{seed} {place}".encode()) % 1000 < share * 1000:
            w, b.op_number = b.w, 0
            address = w.address(ctypes.addressof(_countdown))
            w.store(address, 0, count := w.add(w.load(address), 1))
            b.guard(w.compare("ne", w.op(f"urem i64 {count}, {period}"), 0), UNSEEN)
        step(b)

    _countdown.value = 0
    with (
        mock.patch.object(units, "_step", step_or_leave),
        mock.patch.object(policy, "is_hopeless", lambda *_: False),
    ):
        yield
