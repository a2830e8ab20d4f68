"""Importing this fills the tables of handlers and rules."""

from tracelab.tracer import (  # noqa: F401
    attributes,
    classes,
    conversions,
    descriptors,
    dict_methods,
    generators,
    identity,
    instances,
    iteration,
    iterator_builtins,
    numeric,
    operators,
    sequence_methods,
    sets,
    standard_library,
)
from tracelab.tracer.handlers import control, data, exceptions, variables  # noqa: F401
