"""Runs source with and without `jit`, and compares all that a caller can observe."""

import ast
import cmath
import copy
import math
import operator
import random
import textwrap
import warnings

import numpy as np
import pandas as pd
import scipy

import tracelab
from tracelab.backend import compile_graph
from tracelab.graph.graph import Graph
from tracelab.graph.ir import UNDEFINED, Block, CallInfo, Node, Op, SideExit
from tracelab.graph.types import ArrayType
from tracelab.settings import Options

MODULES = {module.__name__: module for module in (cmath, math, operator, random, scipy)}
MODULES |= {"np": np, "pd": pd}


def define(source, names):
    """A function of these parameters that runs the source and returns its last expression."""
    module = ast.parse(f"def case({', '.join(names)}):\n{textwrap.indent(source, ' ')}")
    body = module.body[0].body
    if isinstance(body[-1], ast.Expr):
        body[-1] = ast.copy_location(ast.Return(body[-1].value), body[-1])
    scope = {"__name__": "cases", **MODULES}
    exec(compile(module, "<case>", "exec"), scope)
    return scope["case"]


class Backend:
    """Keeps the graphs, and the reasons why they handed a call back to Python.

    It evaluates a graph while holding each value to its declared type, which kernels take on
    trust. With `native`, it makes kernels of all that it can, however little they gain.
    """

    def __init__(self, native=False):
        self.native = native
        self.raised = False
        self.graphs, self.kernels, self.handed_back, self.mistyped = [], [], [], []

    def __call__(self, graph):
        self.graphs.append(graph)
        if self.native:
            run = compile_graph(graph, Options(), self.kernels.append, always=True)
        else:
            run = Graph(graph.name, self._checked(graph.body, {}, {}))

        def watched(*inputs):
            try:
                return run(*inputs)
            except SideExit as exit:
                if exit.cause:
                    self.handed_back.append(exit.cause)
                raise

        return watched

    def _checked(self, block, outer, lengths):
        """`outer` has the value and axis that define each size that the block can see."""
        definers = dict(outer)
        nodes = [self._check(value, "input", definers, lengths) for value in block.params]
        for node in block.nodes:
            nodes.append(copy.copy(node))
            nodes[-1].blocks = tuple(self._checked(b, definers, lengths) for b in node.blocks)
            what = node.call.function or node.attrs.get("function", node.op)
            nodes += [self._check(value, what, definers, lengths) for value in node.results]
        return Block(block.params, nodes)

    def _check(self, value, what, definers, lengths):
        for axis, dim in enumerate(getattr(value.type, "shape", ())):
            definers.setdefault(dim, (value, axis))

        def check(real):
            if real is None or real is UNDEFINED:
                for axis, dim in enumerate(getattr(value.type, "shape", ())):
                    if definers[dim] == (value, axis) and type(dim) is not int:
                        lengths.pop(dim, None)
            if not isinstance(value.type, ArrayType):
                right = type(real) is value.type.cls
            elif right := type(real) is np.ndarray and real.ndim == value.type.ndim:
                right = real.dtype == value.type.dtype
                for axis, (dim, length) in enumerate(
                    zip(value.type.shape, real.shape, strict=True)
                ):
                    if definers[dim] == (value, axis):
                        lengths[dim] = dim if type(dim) is int else length
                    right &= length == lengths.get(dim, length)
            if not right and real is not None and real is not UNDEFINED:
                self.mistyped.append(f"{what} gave {real!r:.80}, not {value.type}")

        return Node(-1, Op.CALL, (value,), {"call": CallInfo(check)})

    @property
    def calls(self):
        """The names of the functions that run as library calls."""
        nodes = [node for graph in self.graphs for node in graph.body.walk() if node.op is Op.CALL]
        return {getattr(node.call.function, "__name__", "?") for node in nodes}


def observe(function, make_inputs):
    """The result or the error, the inputs afterwards, and the categories of the warnings."""
    inputs = make_inputs()
    np.random.seed(1)
    random.seed(1)
    with warnings.catch_warnings(record=True, action="always") as log:
        try:
            result = function(*inputs.values())
        except tracelab.TracelabError:
            raise
        except Exception as error:
            result = error
    streams = np.random.random(), random.random()
    return result, inputs, ({warning.category for warning in log}, streams)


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
    elif isinstance(want, dict):
        assert_same(list(want.items()), list(got.items()), want_inputs, got_inputs)
    elif want is pd.NaT or want is pd.NA:
        assert got is want
    elif isinstance(want, Exception):
        assert str(got) == str(want)
    elif isinstance(want, pd.Series):
        pd.testing.assert_series_equal(got, want, check_index_type=True, rtol=1e-6)
    elif isinstance(want, pd.DataFrame):
        pd.testing.assert_frame_equal(got, want, check_index_type=True, rtol=1e-6)
    elif isinstance(want, pd.api.extensions.ExtensionArray):
        pd.testing.assert_extension_array_equal(got, want)
    elif isinstance(want, pd.Index):
        pd.testing.assert_index_equal(got, want, exact=True)
    elif isinstance(want, np.random.Generator | np.random.RandomState):
        assert want.random() == got.random()
    elif scipy.sparse.issparse(want):
        np.testing.assert_array_equal(got.toarray(), want.toarray())
    elif type(want).__module__.startswith("scipy"):
        assert vars(got).keys() == vars(want).keys()
    elif isinstance(want, np.ndarray | np.generic | float | complex):
        if isinstance(want, np.ndarray):
            assert describe(got, got_inputs) == describe(want, want_inputs)
        if np.asarray(want).dtype.kind in "fc":
            tolerance = 16 * float(np.finfo(np.asarray(want).dtype).eps)
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * 4)
        else:
            np.testing.assert_array_equal(got, want)
    else:
        assert got == want, (want, got)


def compare(case, make_inputs, *, whole=True, native=False, **options):
    """Check a function or a piece of source, and give the back end that ran it.

    With `whole`, one graph must make the entire call, unless that raises.
    """
    function = case if callable(case) else define(case, make_inputs())
    want, want_inputs, want_signals = observe(function, make_inputs)
    whole = whole and not isinstance(want, Exception)
    backend = Backend(native)
    compiled = tracelab.jit(function, backend=backend, fullgraph=whole, **options)
    got, got_inputs, got_signals = observe(compiled, make_inputs)
    assert_same(want, got, want_inputs, got_inputs)
    assert_same(list(want_inputs.values()), list(got_inputs.values()), {}, {})
    assert got_signals == want_signals
    assert not backend.mistyped, backend.mistyped
    assert not (whole and backend.handed_back), backend.handed_back
    backend.raised = isinstance(want, Exception)
    return backend
