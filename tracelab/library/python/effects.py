"""`random` and the clocks of `time`: calls with an effect, which keep their order and streams."""

from __future__ import annotations

import random

from tracelab.breaks import Unsupported
from tracelab.graph.builder import Builder
from tracelab.library.core import break_kinds, polyfills
from tracelab.library.core.library_calls import emit_call
from tracelab.library.core.operands import (
    Inline,
    Operand,
    Result,
    class_of,
    is_array,
    is_scalar,
    is_sequence,
)
from tracelab.library.core.registry import Kind, allow, original, rule, words


def _register_standard(name: str) -> None:
    @rule(f"random.{name}", kind=Kind.EFFECT, native=False)
    def function(builder: Builder, /, *args: Operand, **kwargs: Operand) -> Result:
        if name == "choice" and len(args) == 1 and not kwargs and _are_rows(args[0]):
            return Inline(polyfills.chosen, (original("random.randrange"), args[0]))
        if name == "choice" and not (args and _has_one_type(args[0])):
            raise Unsupported(
                break_kinds.UNREPRESENTABLE_RESULT, name="random.choice", result="items of any type"
            )
        stand_in = getattr(random.Random(0), name)
        real = original(f"random.{name}")
        return emit_call(
            builder, f"random.{name}", real, args, kwargs, Kind.EFFECT, stand_in=stand_in
        )


def _are_rows(items: Operand) -> bool:
    return isinstance(items, tuple | list) and {type(item) for item in items} == {tuple}


def _has_one_type(items: Operand) -> bool:
    if type(items) is range or is_array(items):
        return True
    return is_sequence(items) and all(map(is_scalar, items)) and len(set(map(class_of, items))) == 1


for _name in words("""
    betavariate choice expovariate gammavariate gauss getrandbits lognormvariate normalvariate
    paretovariate randint random randrange seed uniform vonmisesvariate weibullvariate
"""):
    _register_standard(_name)

allow(
    "time",
    "monotonic monotonic_ns perf_counter perf_counter_ns process_time time time_ns",
    Kind.EFFECT,
)
