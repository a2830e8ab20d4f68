"""Importing this fills the tables of handlers and rules."""

from tracelab.tracer import (  # noqa: F401
    attributes,
    classes,
    conversions,
    descriptors,
    dict_methods,
    errstate,
    generators,
    identity,
    instances,
    iteration,
    iterator_builtins,
    operators,
    sequence_methods,
    set_methods,
    standard_library,
)
from tracelab.tracer.handlers import control, data, exceptions, variables  # noqa: F401
