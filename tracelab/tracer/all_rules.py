"""Importing this fills the tables of handlers and rules."""

# ruff: noqa: F401
from tracelab.tracer.builtins import (
    dict_methods,
    errstate,
    iterator_builtins,
    sequence_methods,
    set_methods,
    standard_library,
)
from tracelab.tracer.handlers import control, data, exceptions, patterns, variables
from tracelab.tracer.protocols import (
    attributes,
    classes,
    conversions,
    descriptors,
    generators,
    identity,
    instances,
    iteration,
    operators,
)
