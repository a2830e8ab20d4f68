"""One handler for each neutral instruction. Each leaves its operands on the stack while it can
still fail, and falls back on a call of the C API.
"""

from tracelab.objects.compiler.handlers import (
    attributes,
    builtins,
    calls,
    containers,
    control,
    iteration,
    numbers,
    operators,
    variables,
)

__all__ = [
    "attributes",
    "builtins",
    "calls",
    "containers",
    "control",
    "iteration",
    "numbers",
    "operators",
    "variables",
]
