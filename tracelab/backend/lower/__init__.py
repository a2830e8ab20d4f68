"""From graph nodes to the loop language."""

from tracelab.backend.lower import (  # noqa: F401 - they register their rules
    calls,
    control,
    creation,
    elementwise,
    indexing,
    products,
    reductions,
    searches,
    solvers,
    sorts,
    views,
)
from tracelab.backend.lower.context import RefusedError, Tuning
from tracelab.backend.lower.program import lower

__all__ = ["RefusedError", "Tuning", "lower"]
