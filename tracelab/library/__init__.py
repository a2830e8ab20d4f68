"""What calls of NumPy, `math`, `operator`, SciPy and pandas mean, as nodes of a graph.

A rule takes a builder and operands, and gives operands. It writes only after all that can fail.
Each part imports only those below it:

    dispatch                  finds the rule for a call
    pandas/  scipy/  njit     rules for libraries that tracelab never imports itself
    numpy/                    rules for NumPy's functions, methods and subscripts
    python/                   rules for operators, builtins and the standard library
    core/                     what rules are written with
"""

from tracelab.library.core import polyfills
from tracelab.library.core.hoisting import hoist_calls
from tracelab.library.core.inputs import detail, input_type, is_constant
from tracelab.library.core.operands import Either, Foreign, Inline, Method, WillRaise
from tracelab.library.core.type_probing import grown_list
from tracelab.library.dispatch import attribute, call, call_method, knows
from tracelab.library.numpy.assignment import set_attribute
from tracelab.library.pandas.calls import iterate
from tracelab.library.pandas.layout import is_pandas
from tracelab.library.pandas.loops import is_table

# isort: split
# These modules fill the registry as they are imported.
from tracelab.library.numpy import (  # noqa: F401
    allow_list,
    callbacks,
    elementwise,
    randomness,
    real_or_complex,
    searching,
    statistics,
    tiling,
)
from tracelab.library.python import effects  # noqa: F401
from tracelab.library.scipy import allow_list as _scipy_allow_list  # noqa: F401
from tracelab.library.scipy import distributions, sparse_and_splines, special  # noqa: F401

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
    "hoist_calls",
    "input_type",
    "is_constant",
    "is_pandas",
    "is_table",
    "iterate",
    "knows",
    "polyfills",
    "set_attribute",
]
