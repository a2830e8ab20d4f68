"""Native code for one element of a PYTHON, UFUNC, WHERE or CAST node, with exact semantics."""

from tracelab.backend.elements.boxing import box, is_instance, unbox
from tracelab.backend.elements.nodes import can_fail, cost, cost_of_power, emit, supports
from tracelab.backend.elements.terms import NoRuleError
from tracelab.backend.elements.values import (
    Fail,
    assign,
    constant,
    convert,
    is_native,
    llvm_type,
    load,
    memory_type,
    store,
    truth,
)
from tracelab.backend.elements.vector_calls import best_lanes
from tracelab.backend.machine.flags import (
    DIVIDE,
    INVALID,
    OVERFLOW,
    UNDERFLOW,
    clear_flags,
    keep,
    read_flags,
)

__all__ = [
    "DIVIDE",
    "INVALID",
    "OVERFLOW",
    "UNDERFLOW",
    "Fail",
    "NoRuleError",
    "assign",
    "best_lanes",
    "box",
    "can_fail",
    "clear_flags",
    "constant",
    "convert",
    "cost",
    "cost_of_power",
    "emit",
    "is_instance",
    "is_native",
    "keep",
    "llvm_type",
    "load",
    "memory_type",
    "read_flags",
    "store",
    "supports",
    "truth",
    "unbox",
]
