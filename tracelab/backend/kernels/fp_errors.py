"""Floating-point warnings and errors of kernels.

A kernel learns of them from the processor's flags, after it has run. Flags may be raised where
NumPy would raise none, so NumPy is asked wherever that is possible and affordable.
"""

from __future__ import annotations

import importlib
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tracelab.assumptions import assumption, expect
from tracelab.backend.abi.deopt import LONG_RUN
from tracelab.backend.select.intrinsics import intrinsic_call
from tracelab.backend.select.legality import element_type
from tracelab.backend.select.strict import signals
from tracelab.backend.select.unflagged import may_signal, on_floats
from tracelab.cpython.warning_state import filters, may_raise
from tracelab.graph.ir import Node, Op

_FLAGS = {"divide": 1, "over": 2, "invalid": 8}
_INVALID = _FLAGS["invalid"]
_ALL = sum(_FLAGS.values())
_EVENTS = {1: "divide by zero", 2: "overflow", 8: "invalid value"}
# These raise `invalid` only where NumPy does. Others may compare a NaN, which raises it too.
_PLAIN = frozenset((np.add, np.subtract, np.multiply, np.divide, np.sqrt, np.square, np.negative))
_PATIENCE = 0.02  # Seconds of asking NumPy, after which its earlier answers are believed.


def _state_variable() -> Any:
    return importlib.import_module("numpy._core.umath")._extobj_contextvar


@assumption("numpy.errstate", "each call of a kernel asks NumPy for the `np.errstate`")
def ASSUMED_ERROR_STATE() -> None:
    before = _state_variable().get()
    with np.errstate(over="raise"):
        expect(_state_variable().get() is not before, "NumPy keeps it elsewhere")
    expect(_state_variable().get() is before, "NumPy keeps it elsewhere")


def _doubtful(node: Node) -> int:
    """The flags that a node may raise in a kernel without NumPy raising them."""
    if (call := intrinsic_call(node)) and call.intrinsic.is_foreign and not call.intrinsic.signals:
        return sum(_FLAGS.values())  # numba's own code never warns.
    if node.op is Op.IF:
        # LLVM may compute an arm that is not taken.
        inner = [each for arm in node.blocks for each in arm.walk() if each.op is Op.UFUNC]
        return _ALL if any(map(on_floats, inner)) else 0
    if node.op is Op.PYTHON and any(element_type(v).dtype.kind in "fc" for v in node.results):
        return _FLAGS["over"] | _INVALID  # Python's own floats never warn.
    if node.op is Op.WHERE and any(type(arm) in (int, float) and arm == 1 for arm in node.args):
        return _FLAGS["divide"] | _INVALID  # LLVM may divide by the other choice, and choose after.
    if node.op is Op.UFUNC and node.attrs["ufunc"] in _PLAIN:
        return 0
    if node.op is Op.REDUCE and node.attrs["kind"] in ("sum", "prod", "mean"):
        return 0
    if node.op in (Op.UFUNC, Op.REDUCE, Op.SCAN) and on_floats(node):
        return _INVALID
    return 0


def _is_nonfinite(value: Any) -> bool:
    is_array = type(value) is np.ndarray and value.dtype.kind in "fc"
    is_number = issubclass(type(value), float | complex | np.inexact)
    return (is_array or is_number) and not np.isfinite(value).all()


class Floating:
    """The floating-point behaviour of one kernel."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        nodes = list(nodes)
        self._nodes = [node for node in nodes if may_signal(node) or signals(node)]
        self._states = {node.errstate for node in self._nodes}
        self._doubtful = 0
        for node in nodes:
            self._doubtful |= _doubtful(node)
        self._confirmed = self._refuted = 0
        self._spent = 0.0
        self._raised = self._searches = 0
        # Gives an object that stays the same only while the `np.errstate` does.
        self.error_state = _state_variable().get if ASSUMED_ERROR_STATE.holds() else object
        # For the `np.errstate` and filters last seen:
        self.state: object = None
        self.filters: Sequence[Any] = ()
        self.watched = 0  # The flags that some node does not ignore.
        self._mixed = 0  # Those of them that another node ignores.
        self.raises = False  # An event may be an error, or call the user's function.
        self.underflows = False  # Underflow matters, for which there is no reliable flag.

    def refresh(self) -> None:
        state, present = self.error_state(), list(filters())
        if state is self.state and present == self.filters:
            return
        modes = [{**np.geterr(), **dict(own)} for own in self._states]
        heeded = [[kind for kind, mode in each.items() if mode != "ignore"] for each in modes]
        masks = [sum(_FLAGS.get(kind, 0) for kind in kinds) for kinds in heeded]
        self.watched = sum(flag for flag in _EVENTS if any(mask & flag for mask in masks))
        self._mixed = sum(flag for flag in _EVENTS if not all(mask & flag for mask in masks))
        self.underflows = any("under" in kinds for kinds in heeded)
        found = {mode for each in modes for mode in each.values()} - {"ignore"}
        self.raises = bool(found - {"warn"}) or (bool(found) and may_raise(RuntimeWarning))
        self.state, self.filters = state, present

    def news(self, flags: int, given: Sequence[Any], made: Sequence[Any]) -> tuple[str, ...]:
        """All the events that there is evidence for, if these flags add one."""
        fresh = flags & _ALL & ~self._raised
        if fresh & self._doubtful:
            # Only where the kernel has turned finite numbers into others. That takes a search.
            self._searches += 1
            is_due = self._searches.bit_count() == 1
            if not (is_due and any(map(_is_nonfinite, made))) or any(map(_is_nonfinite, given)):
                fresh &= ~self._doubtful
        if not fresh:
            return ()
        self._raised |= fresh
        return tuple(event for flag, event in _EVENTS.items() if flag & self._raised)

    def worth_asking(self, flags: int) -> bool:
        """Whether to run the nodes again in NumPy, for its own warnings."""
        if self.raises:
            return True
        news = flags & self.watched & ~(self._confirmed | self._refuted)
        return not flags & LONG_RUN and (news != 0 or self._spent < _PATIENCE)

    def ask(self, flags: int, run: Callable[[], tuple[Any, ...]]) -> tuple[Any, ...]:
        """Run the nodes in NumPy. Once patience has run out, learn which flags were true."""
        start = time.perf_counter()
        if self.raises or self._spent < _PATIENCE:
            try:
                return run()
            finally:
                self._spent += time.perf_counter() - start
        raised = 0

        def note(event: str, bits: int) -> None:
            nonlocal raised
            raised |= bits

        with np.errstate(all="call", under="ignore", call=note):
            results = run()
        self._confirmed |= flags & raised
        self._refuted |= flags & ~raised
        self.warn(flags & raised)
        return results

    def warn(self, flags: int) -> None:
        """Give the warnings that the flags are evidence enough for."""
        if self.raises:
            return  # The strict form has found every result finite, or hands back.
        trusted = self._confirmed | ~(self._doubtful | self._mixed | self._refuted)
        for flag, event in _EVENTS.items():
            if flag & flags & self.watched & trusted:
                origin = self._nodes[0].origin
                message = f"{event} encountered in a compiled kernel"
                warnings.warn_explicit(
                    message, RuntimeWarning, origin.file, origin.line, registry=_shown
                )


_shown: dict[Any, Any] = {}
