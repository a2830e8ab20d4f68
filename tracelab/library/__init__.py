"""What calls of NumPy, `math`, `operator`, SciPy and pandas mean, as nodes of a graph.

A rule takes a builder and operands, and gives operands. It writes only after all that can fail.
"""

# These modules fill the table as they are imported.
from tracelab.library import allowed, elementwise, randomness, scientific  # noqa: F401
from tracelab.library.dispatch import attribute, call, call_method, knows
from tracelab.library.inputs import detail, input_type, is_constant
from tracelab.library.operands import Foreign, Method, WillRaise

__all__ = [
    "Foreign",
    "Method",
    "WillRaise",
    "attribute",
    "call",
    "call_method",
    "detail",
    "input_type",
    "is_constant",
    "knows",
]
