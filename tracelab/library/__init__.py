"""What calls of NumPy, `math`, `operator`, SciPy and pandas mean, as nodes of a graph.

A rule takes a builder and operands, and gives operands. It writes only after all that can fail.
"""

# These modules fill the table as they are imported.
from tracelab.library import (  # noqa: F401
    allowed,
    callbacks,
    distributions,
    elementwise,
    models,
    randomness,
    scientific,
    searching,
    spectra,
    summaries,
    tiling,
    written_out,
)
from tracelab.library.assignment import set_attribute
from tracelab.library.dispatch import attribute, call, call_method, knows
from tracelab.library.examples import grown_list
from tracelab.library.inputs import detail, input_type, is_constant
from tracelab.library.operands import Either, Foreign, Inline, Method, WillRaise

__all__ = [
    "Either",
    "Foreign",
    "Inline",
    "Method",
    "WillRaise",
    "attribute",
    "call",
    "call_method",
    "detail",
    "grown_list",
    "input_type",
    "is_constant",
    "knows",
    "set_attribute",
    "written_out",
]
