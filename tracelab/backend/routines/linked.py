"""Routines that kernels call by name. Each is compiled when a kernel first links to it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from llvmlite import ir

from tracelab.backend.elements.terms import Term
from tracelab.backend.machine import symbols
from tracelab.backend.machine.code import shared_module
from tracelab.backend.machine.emitting import PTR

# It is given a builder, the parameters, and then the parts of the name that follow its own.
Body = Callable[..., Term]


class _Routine(NamedTuple):
    signature: ir.FunctionType
    body: Body


_ROUTINES: dict[str, _Routine] = {}


def linked(result: ir.Type, *parameters: ir.Type) -> Callable[[Body], Body]:
    """Register `routine.<module>.<function>`."""

    def register(body: Body) -> Body:
        name = f"{body.__module__.rpartition('.')[2]}.{body.__name__}"
        _ROUTINES[name] = _Routine(ir.FunctionType(result, parameters), body)
        return body

    return register


@symbols.resolves("routine")
def _resolve(rest: str, use_disk_cache: bool) -> int:
    home, name, *variant = rest.split(".")
    signature, body = _ROUTINES[f"{home}.{name}"]

    def build() -> ir.Module:
        function = ir.Function(ir.Module(), signature, "routine")
        builder = ir.IRBuilder(function.append_basic_block())
        args = [arg if arg.type == PTR else Term(builder, arg) for arg in function.args]
        builder.ret(body(builder, *args, *variant).value)
        return function.module

    return shared_module(build, f"routine {rest}", use_disk_cache).address("routine")
