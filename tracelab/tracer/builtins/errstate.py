"""`np.errstate` marks the nodes inside it. An exit from inside enters it for real."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tracelab.tracer.heap import numeric
from tracelab.tracer.state.registry import rule
from tracelab.tracer.state.values import NONE, Errstate, Var

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer


_ERROR_KINDS = ("divide", "over", "under", "invalid")


@rule(np.errstate)
def _errstate(tracer: Tracer, **modes: Var) -> Var | None:
    settings = {kind: numeric.concrete(tracer, mode) for kind, mode in modes.items()}
    if not settings.keys() <= {"all", *_ERROR_KINDS} or not set(settings.values()) <= {
        "ignore",
        "warn",
        "raise",
        None,
    }:
        return None
    return Errstate(settings)


def errstate_of(tracer: Tracer) -> tuple[tuple[str, str], ...]:
    modes = {}
    for manager in tracer.state.errstates:
        for kind in _ERROR_KINDS:
            if mode := manager.settings.get(kind) or manager.settings.get("all"):
                modes[kind] = mode
    return tuple(sorted(modes.items()))


@rule(np.errstate.__enter__, on=Errstate)
def _enter_errstate(tracer: Tracer, manager: Errstate) -> Var | None:
    if manager in tracer.state.errstates:
        return None
    tracer.state.errstates += (manager,)
    return NONE


@rule(np.errstate.__exit__, on=Errstate, resolve=1)
def _exit_errstate(tracer: Tracer, manager: Errstate, *_: Var) -> Var | None:
    if tracer.state.errstates[-1:] != (manager,):
        return None
    tracer.state.errstates = tracer.state.errstates[:-1]
    return NONE
