"""Calls from the snippets with one argument changed, put to the rules without the tracer.

A rule may decline any call. What it accepts, it must compute as the real function does, errors
included, and where it is sure of an error there must be one.
"""

import ast
import contextlib
import copy
import functools
import inspect
import operator
import types
import warnings

import numpy as np
import scipy.integrate  # noqa: F401 - the table finds a function once its module is loaded

from tests.library.differential import MODULES, assert_same
from tests.library.snippets import LIBRARY, NATIVE, inputs_of, wave
from tracelab import library
from tracelab.breaks import Unsupported
from tracelab.graph.builder import Builder
from tracelab.graph.graph import Graph
from tracelab.graph.ir import Op, SideExit, Value, values_in
from tracelab.graph.types import is_number
from tracelab.library.core import registry


class Live:
    """A number that is an input of the graph, and not a constant."""

    def __init__(self, number):
        self.number = number

    def __repr__(self):
        return f"Live({self.number!r})"


ODD = [
    *(None, ..., True, False, 0, 1, -1, 2, 300, 2**63, 2**70, 0.0, 1.0, 1.5, np.nan, 2j),
    *(np.True_, np.int8(1), np.uint64(1), np.float32(1), np.longlong(1)),
    *map(Live, (True, 0, -1, 300, 2**70, 1.5, 2j, np.int8(-1), np.uint64(1), np.float32(1))),
    *("", "C", "F", "A", "K", "q", float, bool, np.uint8, np.dtype(float, metadata={"unit": 1})),
    *((), [], (0,), [0], [1, 0], (1, 0), (0, 0), [1.0, 2.0], [True, False], [[1, 2], [3, 4]]),
    *(range(2), range(0), slice(1), [None], {}),
    *(np.array(1), np.array(1.5), np.array([1]), np.array([1, 0]), wave(0), wave(0, 3)),
    *(wave(12) > 0, wave(12, dtype="u1"), wave(12, dtype=complex), wave(12, dtype=">f8")),
    *(wave(6, 7), wave(1, 12), np.array(["a", "b"]), np.arange(12).astype("m8[s]")),
]
# A large int keeps these busy for ever.
_LABORIOUS = (pow, operator.pow, operator.ipow, round, np.diff, np.pad, np.array_split)
_OPERATORS = {
    ast.Add: "add",
    ast.Mult: "mul",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.Mod: "mod",
    ast.Lt: "lt",
    ast.Eq: "eq",
}


def _calls_in(source):
    """The function and the arguments of each call, subscript or operator of a snippet."""
    scope = {**MODULES, **inputs_of(source)()}

    def value(node):
        if isinstance(node, ast.Slice | ast.Tuple):
            node = ast.Subscript(ast.parse("np.s_").body[0].value, node, ast.Load())
        return eval(ast.unparse(node), scope)

    for node in ast.walk(ast.parse(source)):
        with contextlib.suppress(NameError, SyntaxError):
            match node:
                case ast.Call(function, args, keywords):
                    named = {each.arg: value(each.value) for each in keywords}
                    yield value(function), [value(arg) for arg in args], named
                case ast.Assign([ast.Subscript(array, key)], item):
                    yield operator.setitem, [value(array), value(key), value(item)], {}
                case ast.Subscript(array, key):
                    yield operator.getitem, [value(array), value(key)], {}
                case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]) if type(op) in _OPERATORS:
                    yield getattr(operator, _OPERATORS[type(op)]), [value(a), value(b)], {}
                case ast.AugAssign(a, op, b) if type(op) in _OPERATORS:
                    yield getattr(operator, f"i{_OPERATORS[type(op)]}"), [value(a), value(b)], {}


@functools.cache
def examples():
    """Calls by the name of their function. A method goes by its name, with its object first."""
    found = {}
    for source in NATIVE + LIBRARY:
        with warnings.catch_warnings(action="ignore"):
            calls = [] if "rand" in source or "rng" in source else list(_calls_in(source))
        for function, args, kwargs in calls:
            owner = getattr(function, "__self__", None)
            if isinstance(owner, np.ndarray | np.generic):
                definition, args = (
                    registry.DEFINITIONS.get(f"ndarray.{function.__name__}"),
                    [owner, *args],
                )
            else:
                definition = registry.find(function)
            if not all(map(_is_plain, (*args, *kwargs.values()))):
                continue
            if definition and definition.rule and not definition.name.startswith("scipy.stats"):
                for alias in registry.DEFINITIONS.values():
                    if alias.rule is definition.rule:
                        _keep(found, alias.name, alias.rule, _function(alias), args, kwargs)
            elif np.ufunc in (type(function), type(owner)) and library.knows(function):
                name = f"ufunc.{function.__name__ if owner else '__call__'}"
                _keep(found, name, None, function, args, kwargs)
    return found


def _function(definition):
    return (
        definition.name.partition(".")[2]
        if definition.module == "ndarray"
        else registry.original(definition.name)
    )


def _is_plain(item):
    if isinstance(item, tuple | list):
        return all(map(_is_plain, item))
    kinds = np.ndarray | str | slice | range | np.dtype | type | types.NoneType | types.EllipsisType
    return is_number(item) or isinstance(item, kinds)


def _keep(found, name, rule, function, args, kwargs):
    """One call of each form will do."""
    form = (*[(type(x), type(x) is np.ndarray and x.ndim > 1) for x in args], *kwargs)
    found.setdefault(name, {}).setdefault(form, (rule, function, args, kwargs))


def variations(name, odd_values):
    """Each example with an argument replaced, added, left out or passed by another name."""
    for number, (rule, function, args, kwargs) in enumerate(examples()[name].values()):
        for count in range(len(args) + 1):
            yield function, args[:count], kwargs
        names = ["axis", "dtype", "out", "where", "keepdims"]
        if rule is not None:
            names = list(inspect.signature(rule).parameters)[1:]
            for count in range(isinstance(function, str), len(args)):
                yield function, args[:count], dict(zip(names[count:], args[count:], strict=False))
            names = names[len(args) :]
        for odd in odd_values():
            for at in range(len(args) + 1):
                yield function, [*args[:at], odd, *args[at + 1 :]], kwargs
            for keyword in names if number < 2 or rule is None else kwargs:
                # An `out` with no axes crashes `accumulate` in NumPy 2.4.
                if (name, keyword, getattr(odd, "shape", None)) != ("ufunc.accumulate", "out", ()):
                    yield function, args, {**kwargs, keyword: odd}


class _Builder(Builder):
    def __init__(self):
        super().__init__()
        self.inputs = {}

    def operand(self, item):
        if isinstance(item, tuple | list):
            return type(item)(map(self.operand, item))
        if not isinstance(item, np.ndarray | Live):
            return item
        value = self.value(library.input_type(_real(item)))
        self.inputs[value] = _real(item)
        return value

    def concrete(self, value):
        if value not in self.inputs:
            raise NotImplementedError
        return self.inputs[value]

    def evaluate(self, result):
        outputs = list(
            dict.fromkeys(values_in(tuple(result) if isinstance(result, tuple) else result))
        )
        self.node(Op.RETURN, outputs)
        self.block.params = tuple(self.inputs)
        reals = dict(zip(outputs, Graph("call", self.block)(*self.inputs.values()), strict=True))
        for value, real in reals.items():
            declared, found = value.type, library.input_type(real) or value.type
            assert type(declared) is type(found), f"{found}, typed as {declared}"
            assert getattr(declared, "cls", None) is getattr(found, "cls", None), str(declared)
            if type(real) is np.ndarray:
                assert declared.dtype == real.dtype, f"{found}, typed as {declared}"
                for dim, length in zip(declared.shape, real.shape, strict=True):
                    assert type(dim) is not int or dim == length, f"{found}, typed as {declared}"
        return _filled(result, reals)


def _filled(result, reals):
    if hasattr(result, "_make"):
        return result._make(_filled(tuple(result), reals))
    if type(result) in (tuple, list):
        return type(result)(_filled(item, reals) for item in result)
    return reals[result] if type(result) is Value else result


def _real(item):
    return item.number if isinstance(item, Live) else item


def _observe(function, *args, **kwargs):
    with warnings.catch_warnings(record=True, action="always") as log:
        try:
            result = function(*args, **kwargs)
        except AssertionError:
            raise
        except Exception as error:
            result = error
    return result, {warning.category for warning in log}


def _arrays(args, kwargs):
    return {n: x for n, x in enumerate((*args, *kwargs.values())) if type(x) is np.ndarray}


def _leaves_empty(function, kwargs):
    is_masked = "where" in kwargs and type(kwargs.get("out")) is not np.ndarray
    return is_masked or function in (np.empty, np.empty_like, np.ndarray)


def check(function, args, kwargs):
    """Give whether a rule took the call. It raises if the real function can tell."""
    ints = [x for x in map(_real, (*args, *kwargs.values())) if type(x) is int]
    if function in _LABORIOUS and max(ints, default=0) > 100:
        return False
    builder = _Builder()
    ours = [copy.deepcopy(arg) for arg in args], copy.deepcopy(kwargs)
    operands = builder.operand(ours[0]), {key: builder.operand(x) for key, x in ours[1].items()}
    try:
        if not isinstance(function, str):
            result = library.call(builder, function, *operands)
        elif args and type(operands[0][0]) is Value:
            result = library.call_method(
                builder, operands[0][0], function, operands[0][1:], operands[1]
            )
        else:
            return False
    except (Unsupported, NotImplementedError):
        return False
    except library.WillRaise as error:
        result = error
    if isinstance(result, library.Inline | library.Either) or any(
        type(part) is library.Either for part in (result if isinstance(result, tuple) else ())
    ):
        return False

    args = [_real(copy.deepcopy(arg)) for arg in args]
    kwargs = {key: _real(copy.deepcopy(arg)) for key, arg in kwargs.items()}

    def real_call():
        if isinstance(function, str):
            return getattr(args[0], function)(*args[1:], **kwargs)
        return function(*args, **kwargs)

    want, want_warnings = _observe(real_call)
    if isinstance(result, library.WillRaise):
        assert isinstance(want, Exception), "it does not raise"
        return True
    try:
        got, got_warnings = _observe(builder.evaluate, result)
    except SideExit:
        return False
    assert not isinstance(want, Exception), f"it should raise {want!r}"
    inputs = _arrays(args, kwargs), _arrays(*ours)
    if _leaves_empty(function, kwargs):
        return True
    assert_same(want, got, *inputs)
    assert_same(*inputs, {}, {})
    if isinstance(want, np.ndarray):
        assert (got.dtype.char, got.dtype.metadata) == (want.dtype.char, want.dtype.metadata)
    assert got_warnings == want_warnings, f"{got_warnings} in place of {want_warnings}"
    return True
