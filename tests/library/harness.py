"""Runs straight-line source through the rules alone, and compares the graph with NumPy."""

import ast
import builtins
import inspect
import math
import operator
import random
import warnings

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.spatial.distance
import scipy.special
import scipy.stats

from tracelab import library
from tracelab.breaks import Unsupported
from tracelab.graph.builder import Builder
from tracelab.graph.graph import Graph
from tracelab.graph.ir import Op, SideExit, Value
from tracelab.graph.types import ArrayType, Size
from tracelab.graph.verify import verify
from tracelab.library.operands import is_static

MODULES = {"np": np, "pd": pd, "math": math, "operator": operator, "scipy": scipy, "random": random}
RENAMED = {
    "Mult": "mul",
    "Div": "truediv",
    "MatMult": "matmul",
    "USub": "neg",
    "UAdd": "pos",
    "NotEq": "ne",
    "LtE": "le",
    "GtE": "ge",
}


class Interpreter(Builder):
    def __init__(self, inputs, symbolic):
        super().__init__()
        self.inputs, self.names, sizes = inputs, {}, {}
        for name, value in inputs.items():
            type_ = library.input_type(value)
            if symbolic and isinstance(type_, ArrayType):
                shape = tuple(
                    n if n == 1 else sizes.setdefault((name, n), Size()) for n in type_.shape
                )
                type_ = ArrayType(type_.dtype, shape)
            constant = type_ is None or (type(value) in (int, bool) and not symbolic)
            self.names[name] = value if constant else self.value(type_)
        self.used = [name for name, value in self.names.items() if type(value) is Value]
        self.block.params = tuple(self.names[name] for name in self.used)

    def concrete(self, value):
        nodes, self.block.nodes = self.block.nodes, list(self.block.nodes)
        self.node(Op.RETURN, [value])
        with warnings.catch_warnings(action="ignore"):
            (number,) = Graph("concrete", self.block)(*[self.inputs[name] for name in self.used])
        self.block.nodes = nodes
        return number

    def operate(self, node, *operands, prefix=""):
        name = type(node).__name__.removeprefix("Bit")
        function = getattr(operator, f"__{prefix}{RENAMED.get(name, name.lower())}__")
        if is_static(operands):
            return function(*operands)
        return library.call(self, function, operands, {})

    def run(self, node):
        match node:
            case None:
                return None
            case ast.Module(body):
                return [self.run(statement) for statement in body][-1]
            case ast.Expr(value):
                return self.run(value)
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return (vars(builtins) | MODULES | self.names)[name]
            case ast.Tuple(items):
                return tuple(map(self.run, items))
            case ast.List(items):
                return list(map(self.run, items))
            case ast.Dict(keys, values):
                return dict(zip(map(self.run, keys), map(self.run, values), strict=True))
            case ast.Slice(lower, upper, step):
                return slice(self.run(lower), self.run(upper), self.run(step))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self.operate(op, self.run(left), self.run(right))
            case ast.UnaryOp(op, operand):
                return self.operate(op, self.run(operand))
            case ast.Attribute(value, name):
                owner = self.run(value)
                if type(owner) is not Value:
                    return getattr(owner, name)
                found = library.attribute(self, owner, name)
                return (owner, found) if isinstance(found, library.Method) else found
            case ast.Subscript(value, key):
                owner, key = self.run(value), self.run(key)
                if isinstance(owner, tuple | list):
                    return owner[key]
                return library.call(self, operator.getitem, (owner, key), {})
            case ast.Call(callee, args, keywords):
                function, args = self.run(callee), list(map(self.run, args))
                kwargs = {keyword.arg: self.run(keyword.value) for keyword in keywords}
                if type(function) is tuple:
                    return library.call_method(self, function[0], function[1].name, args, kwargs)
                if library.is_constant(getattr(function, "__self__", None)) and inspect.ismethod(
                    function
                ):
                    function, args = function.__func__, [function.__self__, *args]
                if function is range:
                    return range(*args)
                assert library.knows(function), function
                return library.call(self, function, args, kwargs)
            case ast.Assign([target], value):
                return self.assign(target, self.run(value))
            case ast.AugAssign(target, op, value):
                result = self.operate(op, self.run(target), self.run(value), prefix="i")
                return self.assign(target, result)
        raise AssertionError(ast.dump(node))

    def assign(self, target, value):
        if isinstance(target, ast.Name):
            self.names[target.id] = value
        else:
            operands = (self.run(target.value), self.run(target.slice), value)
            library.call(self, operator.setitem, operands, {})


def trace(source, inputs, symbolic=False):
    interpreter = Interpreter(inputs, symbolic)
    result = interpreter.run(ast.parse(source))
    return interpreter, result


def run_graph(source, inputs, symbolic):
    """The result of the graph, after checking every value against its declared type."""
    interpreter, result = trace(source, inputs, symbolic)
    block = interpreter.block
    values = [*block.params, *(value for node in block.nodes for value in node.results)]
    interpreter.node(Op.RETURN, values)
    verify(block)
    outputs = Graph("case", block)(*[inputs[name] for name in interpreter.used])
    actual, sizes = dict(zip(values, outputs, strict=True)), {}
    for value, real in actual.items():
        if isinstance(value.type, ArrayType):
            assert type(real) is np.ndarray, (value.node.op, real)
            assert (real.dtype, real.ndim) == (value.type.dtype, value.type.ndim), value.node.op
            for dim, length in zip(value.type.shape, real.shape, strict=True):
                assert length == (dim if type(dim) is int else sizes.setdefault(dim, length))
        else:
            assert type(real) is value.type.cls, (value.node.op, value.type, type(real))
    return substitute(result, actual)


def substitute(operand, actual):
    if isinstance(operand, tuple | list):
        items = [substitute(item, actual) for item in operand]
        return type(operand)(*items) if hasattr(operand, "_fields") else type(operand)(items)
    return actual[operand] if type(operand) is Value else operand


def run_plain(source, inputs):
    *statements, last = ast.parse(source).body
    scope = MODULES | inputs
    if not isinstance(last, ast.Expr):
        return exec(source, scope)
    exec(compile(ast.Module(statements, []), "<case>", "exec"), scope)
    return eval(compile(ast.Expression(last.value), "<case>", "eval"), scope)


def observe(run, make_inputs):
    """The result or the failure, the inputs afterwards, and the categories of the warnings."""
    inputs = make_inputs()
    np.random.seed(1)
    random.seed(1)
    with warnings.catch_warnings(record=True, action="always") as log:
        try:
            result = run(inputs)
        except AssertionError:
            raise
        except (Exception, SideExit) as error:
            result = error
    return result, inputs, {warning.category for warning in log}


def describe(array, inputs):
    arrays = {name: x for name, x in inputs.items() if isinstance(x, np.ndarray)}
    long_axes = [axis for axis in range(array.ndim) if array.shape[axis] > 1 and array.size]
    return {
        "dtype": array.dtype,
        "shape": array.shape,
        "order": sorted(long_axes, key=lambda axis: abs(array.strides[axis])),
        "writeable": array.flags.writeable,
        "is": [name for name, x in arrays.items() if x is array],
        "shares": [name for name, x in arrays.items() if np.shares_memory(x, array)],
    }


def assert_same(want, got, want_inputs, got_inputs):
    assert type(got) is type(want), (want, got)
    if isinstance(want, tuple | list):
        for pair in zip(want, got, strict=True):
            assert_same(*pair, want_inputs, got_inputs)
    elif isinstance(want, pd.Series):
        pd.testing.assert_series_equal(got, want, check_index_type=True, rtol=1e-6)
    elif isinstance(want, pd.DataFrame):
        pd.testing.assert_frame_equal(got, want, check_index_type=True, rtol=1e-6)
    elif isinstance(want, pd.Index):
        pd.testing.assert_index_equal(got, want, exact=True)
    elif isinstance(want, np.random.Generator | np.random.RandomState):
        assert want.random() == got.random()
    elif isinstance(want, np.ndarray | np.generic | float | complex):
        if isinstance(want, np.ndarray):
            assert describe(got, got_inputs) == describe(want, want_inputs)
        if np.asarray(want).dtype.kind in "fc":
            tolerance = 16 * float(np.finfo(np.asarray(want).dtype).eps)
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * 4)
        else:
            np.testing.assert_array_equal(got, want)
    else:
        assert got == want


def compare(source, make_inputs, symbolic=False, may_leave=False):
    """The graph does what the source does; where that raises, the graph must not finish."""
    want, want_inputs, want_warnings = observe(lambda i: run_plain(source, i), make_inputs)
    got, got_inputs, got_warnings = observe(lambda i: run_graph(source, i, symbolic), make_inputs)
    if isinstance(want, Exception):
        # The harness computes on constants itself, and then raises as Python does.
        left = isinstance(got, SideExit | library.WillRaise | Unsupported)
        assert left or repr(got) == repr(want), (want, got)
        return False
    if may_leave and isinstance(got, SideExit | Unsupported):
        return False
    if isinstance(got, BaseException):
        raise AssertionError(f"{got!r} {getattr(got, 'cause', '')}") from got
    assert_same(want, got, want_inputs, got_inputs)
    assert_same(list(want_inputs.values()), list(got_inputs.values()), {}, {})
    assert got_warnings == want_warnings
    return True
