"""Hands loops and whole calls from the tracer's entries to the object compiler."""

from __future__ import annotations

from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from tracelab.collector import pacer
from tracelab.cpython.resume import PAUSED, FrameState
from tracelab.objects.compiler.units import DECLINED
from tracelab.objects.model import polyfills
from tracelab.objects.model.activations import activation
from tracelab.objects.model.profiles import Profile
from tracelab.runtime.dispatch.entries import MISS, PLAIN
from tracelab.runtime.objects.interpreter import Interpreter
from tracelab.runtime.objects.tier import Tier
from tracelab.tracer.markers import Disabled, Wrapper
from tracelab.tracer.state.delivery import After
from tracelab.tracer.support import polyfills as tracer_polyfills
from tracelab.tracer.support.exit_helpers import Suspension

if TYPE_CHECKING:
    from tracelab.runtime.dispatch.cache import Unit


def _unwrap(callee: Any) -> Any:
    """A function under `jit` is compiled with its caller, unless it has kernels of its own."""
    if not issubclass(type(callee), Wrapper) or issubclass(type(callee), Disabled):
        return callee
    inner = object.__getattribute__(callee, "_callee")
    is_plain = type(inner.function) is FunctionType and inner.unit.suits_objects
    return inner.function if is_plain and not inner.unit.has_array_work() else callee


class Handover:
    def __init__(self, unit: Unit) -> None:
        self.tier = Tier(unit, _unwrap)
        self.has_calls = False  # It is asked before the entries at the function's start.
        self.is_sole = False  # The tracer has given up, so arrays make no difference.
        self._unit = unit
        self._profile: Profile | None = None

    def accepts(self, frame: FrameState) -> bool:
        profile = self.tier.profiles.of(frame.code, frame.globals)
        return profile is not None and not (profile.obstacle or profile.is_generator)

    def run(self, suspension: Suspension, region: frozenset[int] | None, may_yield: bool) -> Any:
        """Like `resume.run`, for the innermost frame. With `may_yield` it pauses once the code
        turns out to work on arrays, perhaps in further frames.
        """
        frame, tier = suspension.frames[-1], self.tier
        profile = tier.profiles.of(frame.code, frame.globals)
        assert profile is not None
        frames = [activation(profile, frame.index, frame.stack, frame.slots)]
        frame.stack, frame.slots = [], []
        try:
            result = Interpreter(tier, frames, region, yields_to_arrays=may_yield).run()
        finally:
            pacer.restore()
            self._claim_calls()
        if result is PAUSED:
            first = frames[0]
            frame.index, frame.stack, frame.slots = first.index, first.stack, first.slots
            for each in frames[1:]:
                parts = each.code, each.globals, each.index, each.stack, each.slots
                suspension.frames.append(FrameState(None, *parts))
                suspension.afters += (After.PUSH,)
        return result

    def _claim_calls(self) -> None:
        if self.tier.is_hot and not (self.has_calls or self._unit.has_array_work()):
            self._unit.start.hand_over()

    def repeat(self, function: FunctionType, arguments: tuple[Any, ...] | None) -> Any:
        """For a call whose graph has failed before it had changed anything."""
        try:
            return MISS if arguments is None else self.call(function, arguments)
        finally:
            self._claim_calls()

    def call(self, function: Any, arguments: tuple[Any, ...]) -> Any:
        """With the contract of `Entry.run`."""
        tier, given = self.tier, arguments
        if function is tracer_polyfills.call:
            function, given = polyfills.call, arguments[1]
        if not self.is_sole and (tier.works_on_arrays or np.ndarray in map(type, given)):
            return MISS
        profile = self._profile
        code, globals = function.__code__, function.__globals__
        if profile is None or profile.code is not code or profile.globals is not globals:
            profile = self._profile = tier.profiles.of(code, globals)
        if profile is None or profile.is_generator:
            return MISS
        if self._unit.is_observed():
            return PLAIN
        try:
            result = tier.call(function, profile, arguments)
        finally:
            if pacer.usual:
                pacer.restore()
        return PLAIN if result is DECLINED else result
