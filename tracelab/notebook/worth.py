"""Whether top-level code is worth tracing, judged by what its names hold when it is reached.

Code that is not still has its calls of the user's functions compiled, one by one. So the judgement
only decides where a trace starts, and it runs none of the user's code.
"""

from __future__ import annotations

import ast
import datetime
import enum
import inspect
import re
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from tracelab.runtime.dispatch.twins import users_function

_UNKNOWN = object()
_NOT_DATA = (
    *(type(None), bool, int, float, complex, str, bytes, np.generic),
    *(list, tuple, dict, set, range, PurePath, datetime.date, datetime.timedelta),
)
_LOOPS = (ast.For, ast.While)
_TRACED = frozenset(
    """builtins numpy pandas scipy numba math cmath random itertools functools operator
    collections heapq bisect tqdm tracelab""".split()  # noqa: SIM905
)
_FIGURES = frozenset(("matplotlib", "mpl_toolkits", "seaborn", "plotly", "bokeh", "altair"))
_INPUT_OUTPUT = _FIGURES | frozenset(
    """IPython ipywidgets PIL imageio h5py netCDF4 requests urllib logging pprint io _io pickle
    _pickle json csv _csv shutil subprocess""".split()  # noqa: SIM905
)
_INPUT_OUTPUT_NAME = re.compile(
    r"print|input|open|display|plot|imread|load(txt|mat)?|save(txt|mat|fig|z\w*)?|genfromtxt"
    r"|fromfile|tofile|(read|write)_\w+|to_(csv|excel|feather|hdf|json|parquet|pickle|sql)"
)
# What these are given is run elsewhere or later, or is looked at and not run.
_NOT_CALLING_BACK = frozenset(
    """builtins functools tracelab numba inspect dis timeit cProfile threading multiprocessing
    concurrent asyncio joblib dask distributed atexit cloudpickle dill""".split()  # noqa: SIM905
)
_CALLING_BUILTINS = (map, filter, sorted, min, max)


class Kind(enum.Enum):
    USER = enum.auto()
    TRACED = enum.auto()
    INPUT_OUTPUT = enum.auto()
    OPAQUE = enum.auto()  # Any other library.
    UNKNOWN = enum.auto()


def package_of(value: object) -> str:
    if type(value) is MethodType:
        value = value.__func__
    if type(value) is BuiltinMethodType and not issubclass(type(value.__self__), ModuleType):
        value = type(value.__self__)
    is_cython = type(value).__name__.endswith("cython_function_or_method")
    if type(value) not in (FunctionType, BuiltinMethodType) and not is_cython:
        is_descriptor = type(value).__module__ == "builtins" and hasattr(value, "__objclass__")
        value = value.__objclass__ if is_descriptor else value  # type: ignore[attr-defined]
        value = value if issubclass(type(value), type) else type(value)
    return str(value.__module__).partition(".")[0]


class Judge:
    """The names in `changing` will have been bound again by the time that they are read."""

    def __init__(self, scope: Mapping[str, Any], changing: frozenset[str] = frozenset()) -> None:
        self._scope = scope
        self._changing = changing

    def after(self, node: ast.AST) -> Judge:
        names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
        bound = {name.id for name in names if not isinstance(name.ctx, ast.Load)}
        return Judge(self._scope, self._changing | bound)

    def gains(self, statement: ast.stmt) -> bool:
        if isinstance(statement, _LOOPS):
            return not self.after(statement)._only_reports(statement)
        calls = [(call, self._kind(call)) for call in _calls_in(statement)]
        # These would be breaks. Its other parts get their own turn.
        opaque = [call for call, kind in calls if kind in (Kind.OPAQUE, Kind.INPUT_OUTPUT)]
        return all(map(self._calls_back, opaque)) and self._computes(statement)

    def iterates(self, statement: ast.stmt) -> bool:
        """Whether Python code runs many times in it. For less, plain code is not cut up."""
        return any(
            isinstance(node, ast.comprehension)
            or (isinstance(node, ast.Call) and (self._calls_back(node) or self._generates(node)))
            for node in ast.walk(statement)
        )

    def _generates(self, call: ast.Call) -> bool:
        function = users_function(self._value(call.func))
        return bool(function and function.__code__.co_flags & inspect.CO_GENERATOR)

    def _only_reports(self, loop: ast.For | ast.While) -> bool:
        """Whether each trip loads, prints or draws, and only calls do anything else."""
        return self._does_output(loop) and not self._any_computes(loop)

    def _does_output(self, node: ast.AST) -> bool:
        if isinstance(node, ast.If):
            return False
        if isinstance(node, ast.For) and any(map(self._holds_figures, ast.walk(node.iter))):
            return True
        is_output = isinstance(node, ast.Call) and self._kind(node) is Kind.INPUT_OUTPUT
        return is_output or any(map(self._does_output, ast.iter_child_nodes(node)))

    def _holds_figures(self, node: ast.AST) -> bool:
        value = self._value(node)
        if type(value) is np.ndarray and value.dtype == object and value.size:
            value = value.flat[0]
        elif type(value) in (list, tuple) and value:
            value = value[0]
        return package_of(type(value)) in _FIGURES

    def _any_computes(self, compound: ast.AST) -> bool:
        for child in ast.iter_child_nodes(compound):
            if isinstance(child, _LOOPS):
                found = not self._only_reports(child)
            elif hasattr(child, "body") and not isinstance(child, ast.expr):
                found = self._any_computes(child)
            elif isinstance(child, ast.Expr) and isinstance(child.value, ast.Call):
                found = self._kind(child.value) is Kind.TRACED and self.gains(child)
            else:
                found = isinstance(child, ast.stmt) and self.gains(child)
            if found:
                return True
        return False

    def _computes(self, node: ast.AST) -> bool:
        match node:
            case ast.comprehension():
                return True
            case ast.Lambda():
                return False
            case ast.Call() if self._kind(node) is Kind.USER:
                # It is better compiled alone, for later cells. A generator needs its consumer.
                return self._generates(node)
            case ast.Call() if self._calls_back(node) or self._works_on_arrays(node):
                return True
            case ast.BinOp() | ast.AugAssign() | ast.Compare() if self._has_data(node):
                return True
            case ast.Subscript(ctx=ast.Store()) if self._has_data(node.value):
                return True
        return any(map(self._computes, ast.iter_child_nodes(node)))

    def _works_on_arrays(self, call: ast.Call) -> bool:
        receiver = call.func.value if isinstance(call.func, ast.Attribute) else None
        if type(self._value(receiver)) is np.ndarray:
            return True
        is_numpy = package_of(self._value(call.func)) == "numpy"
        return is_numpy and any(map(self._has_data, call.args))

    def _calls_back(self, call: ast.Call) -> bool:
        """Whether it gives a function of the user's to a library, which is likely to call it."""
        callee = self._value(call.func)
        if self._kind(call) in (Kind.USER, Kind.INPUT_OUTPUT):
            return False
        is_higher_order = callee is _UNKNOWN or any(callee is each for each in _CALLING_BUILTINS)
        if not is_higher_order and package_of(callee) in _NOT_CALLING_BACK:
            return False
        arguments = [*call.args, *[keyword.value for keyword in call.keywords]]
        values = [self._value(each) for each in arguments]
        return any(isinstance(each, ast.Lambda) for each in arguments) or any(
            users_function(each) for each in values if not issubclass(type(each), type)
        )

    def _has_data(self, node: ast.AST) -> bool:
        """Whether an array, a table or an object of unknown kind goes into it."""
        match node:
            case ast.Name() | ast.Attribute():
                return not issubclass(type(self._value(node)), _NOT_DATA)
            case ast.Subscript():
                return type(self._value(node.value)) is not str
            case ast.Call():
                callee = self._value(node.func)
                is_library = package_of(callee) in ("numpy", "pandas", "scipy")
                return is_library or callee is _UNKNOWN
        return any(map(self._has_data, ast.iter_child_nodes(node)))

    def _kind(self, call: ast.Call) -> Kind:
        callee = self._value(call.func)
        if users_function(callee):
            return Kind.USER
        name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
        package = "" if callee is _UNKNOWN else package_of(callee)
        if package in _INPUT_OUTPUT or _INPUT_OUTPUT_NAME.fullmatch(name):
            return Kind.INPUT_OUTPUT
        if callee is _UNKNOWN:
            draws = any(map(self._holds_figures, ast.walk(call.func)))
            return Kind.INPUT_OUTPUT if draws else Kind.UNKNOWN
        return Kind.TRACED if package in _TRACED else Kind.OPAQUE

    def _value(self, node: ast.AST | None) -> Any:
        match node:
            case ast.Name(id=name) if name not in self._changing:
                return self._scope.get(name, _UNKNOWN)
            case ast.Attribute(value=owner, attr=name):
                if (value := self._value(owner)) is not _UNKNOWN:
                    value = inspect.getattr_static(value, name, _UNKNOWN)
                if type(value) in (staticmethod, classmethod):
                    return value.__func__
                return _UNKNOWN if inspect.isdatadescriptor(value) else value
        return _UNKNOWN


def _calls_in(node: ast.AST) -> Iterator[ast.Call]:
    """Not those in a lambda, which are made later if at all."""
    if isinstance(node, ast.Call):
        yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.Lambda):
            yield from _calls_in(child)
