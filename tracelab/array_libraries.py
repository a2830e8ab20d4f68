"""Tells what is the tracer's business from what is the object compiler's. It runs no user code."""

from __future__ import annotations

from types import BuiltinFunctionType, FunctionType, ModuleType

_MODULE_OF = vars(type)["__module__"].__get__


def is_array_class(cls: type) -> bool:
    return _is_array_module(_MODULE_OF(cls))


def is_of_arrays(value: object) -> bool:
    """Whether it is an object, a function or a module of NumPy, pandas or SciPy."""
    if type(value) is ModuleType:
        return _is_array_module(vars(value).get("__name__"))
    if type(value) is FunctionType or type(value) is BuiltinFunctionType:
        return _is_array_module(value.__module__)
    return is_array_class(type(value))


def _is_array_module(name: object) -> bool:
    return type(name) is str and name.partition(".")[0] in ("numpy", "pandas", "scipy")
