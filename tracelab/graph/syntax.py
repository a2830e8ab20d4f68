"""The NumPy expression that computes each node."""

from __future__ import annotations

import keyword
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tracelab.graph.ir import UNDEFINED, Node, Op, Value
from tracelab.graph.types import ArrayType, ScalarType, is_number

# Source text, and how tightly it binds.
Expression = tuple[str, int]

NOT, COMPARE, OR, XOR, AND, SHIFT, SUM, PRODUCT, UNARY, POWER, ATOM = range(11)

_ARITHMETIC = {
    "or": ("|", OR),
    "xor": ("^", XOR),
    "and": ("&", AND),
    "lshift": ("<<", SHIFT),
    "rshift": (">>", SHIFT),
    "add": ("+", SUM),
    "sub": ("-", SUM),
    "mul": ("*", PRODUCT),
    "matmul": ("@", PRODUCT),
    "truediv": ("/", PRODUCT),
    "floordiv": ("//", PRODUCT),
    "mod": ("%", PRODUCT),
    "pow": ("**", POWER),
}
_COMPARISONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "gt": ">", "ge": ">="}

# By identity, since a node's function need not be hashable.
BINARY = {id(getattr(operator, f"__{name}__")): form for name, form in _ARITHMETIC.items()} | {
    id(getattr(operator, name)): (symbol, COMPARE) for name, symbol in _COMPARISONS.items()
}
# Only a store writes, so on numbers and in a ufunc node `+=` means `+`.
AUGMENTED = {id(getattr(operator, f"i{name}")): form for name, form in _ARITHMETIC.items()}
_PREFIX = {
    id(operator.neg): ("-", UNARY),
    id(operator.pos): ("+", UNARY),
    id(operator.invert): ("~", UNARY),
    id(operator.not_): ("not ", NOT),
}
_LONGEST_LITERAL = 1 << 64


def is_identifier(text: str) -> bool:
    return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


def is_whole(part: Any) -> bool:
    """Whether a part of an index is a bare colon."""
    return type(part) is slice and part.start is None and part.stop is None and part.step is None


def function_name(function: Any) -> str:
    """The dotted name by which a NumPy user knows a function or class."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return f"{function_name(owner)}.{function.__name__}"
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    name = name if isinstance(name, str) else type(function).__name__
    if isinstance(owner, np.random.RandomState):
        return f"np.random.{function.__name__}"
    if isinstance(function, np.ufunc):
        module = "numpy" if getattr(np, name, None) is function else "scipy.special"
    else:
        module = getattr(getattr(function, "__objclass__", function), "__module__", None) or ""
    path = [part.lstrip("_") for part in module.split(".")[:1]]
    path += [part for part in module.split(".")[1:2] if not part.startswith("_")]
    if path[0] == "numpy":
        path[0] = "np"
    elif path[0] in ("", "builtins", "tracelab"):
        path = []
    return ".".join(part for part in [*path, *name.split(".")] if is_identifier(part)) or "function"


def _digits(number: Any) -> str:
    """Source for a number that keeps its signs, whatever NumPy's print options are."""
    if isinstance(number, complex | np.complexfloating):
        real, imag = _digits(number.real), _digits(number.imag)
        # The sum would drop the sign of a zero, and a literal cannot be infinite.
        if np.isfinite(number) and "-0.0" not in (real, imag):
            return f"{real}{'' if imag.startswith('-') else '+'}{imag}j"
        return f"complex({real}, {imag})"
    if not isinstance(number, float | np.floating):
        return str(number)
    if not np.isfinite(number):
        return "-" * bool(np.signbit(number)) + ("np.nan" if np.isnan(number) else "np.inf")
    with np.printoptions(legacy=False):
        return str(number)


class Syntax:
    """Spells operands and nodes for a reader. The evaluator overrides `constant`."""

    def __init__(self) -> None:
        self.names: dict[Value, str] = {}  # Where that is not the value's own name.
        self.pending: dict[Value, Expression] = {}  # To be nested in their only user.

    def constant(self, value: Any) -> str:
        """Spell a constant that has no plain literal."""
        if isinstance(value, np.dtype):
            plain = value.kind in "biufc" and value.isnative
            return f"np.{value.type.__name__}" if plain else f"np.{value!r}"
        if type(value) is int:
            return hex(value)
        if type(value) is np.bool:
            return f"np.{value}_"
        if is_number(value):
            cls = f"np.{type(value).__name__}" if isinstance(value, np.generic) else ""
            return f"{cls}({_digits(value)})"
        if value is UNDEFINED or type(value) in (str, bytes, range):
            return repr(value)
        return function_name(value) if callable(value) else type(value).__name__

    def name(self, value: Value) -> str:
        return self.names.get(value, value.name)

    def operand(self, operand: Any) -> Expression:
        kind = type(operand)
        if kind is Value:
            return self.pending.pop(operand, None) or (self.names.get(operand, operand.name), ATOM)
        if (kind is int and abs(operand) < _LONGEST_LITERAL) or (
            kind is float and math.isfinite(operand)
        ):
            text = repr(operand)
            return text, UNARY if text[0] == "-" else POWER
        if kind is bool or operand is None:
            return repr(operand), ATOM
        if kind is tuple:
            return f"({self.items(operand)}{',' * (len(operand) == 1)})", ATOM
        if kind is list:
            return f"[{self.items(operand)}]", ATOM
        if kind is dict:
            pairs = (f"{self.text(key)}: {self.text(item)}" for key, item in operand.items())
            return f"{{{', '.join(pairs)}}}", ATOM
        if kind is slice:
            return self.call(slice, (operand.start, operand.stop, operand.step))
        return "..." if operand is Ellipsis else self.constant(operand), ATOM

    def text(self, operand: Any, binding: int = NOT) -> str:
        """The operand, in parentheses if it binds less tightly than `binding`."""
        if type(operand) is Value and operand not in self.pending:
            return self.names.get(operand, operand.name)
        text, own = self.operand(operand)
        return text if own >= binding else f"({text})"

    def items(self, operands: Sequence[Any]) -> str:
        return ", ".join([self.text(operand) for operand in operands])

    def arguments(self, args: Sequence[Any], keywords: dict[str, Any]) -> str:
        parts = [self.text(arg) for arg in args]
        if all(map(is_identifier, keywords)):
            parts += [f"{name}={self.text(arg)}" for name, arg in keywords.items()]
        else:
            parts.append(f"**{self.text(keywords)}")
        return ", ".join(parts)

    def call(self, function: Any, args: Sequence[Any], /, **keywords: Any) -> Expression:
        return f"{self.text(function, ATOM)}({self.arguments(args, keywords)})", ATOM

    def method(self, owner: Any, name: str, /, *args: Any, **keywords: Any) -> Expression:
        return f"{self.text(owner, ATOM)}.{name}({self.arguments(args, keywords)})", ATOM

    def apply(self, function: Any, args: Sequence[Any]) -> Expression:
        """A call, written with an operator where there is one."""
        if len(args) == 2 and (form := BINARY.get(id(function))):
            return self.infix(form, *args)
        if len(args) == 1 and (form := _PREFIX.get(id(function))):
            return form[0] + self.text(args[0], form[1]), form[1]
        return self.call(function, args)

    def infix(self, form: tuple[str, int], left: Any, right: Any) -> Expression:
        symbol, binding = form
        first = self.text(left, binding + (binding in (COMPARE, POWER)))
        return f"{first} {symbol} {self.text(right, binding + 1)}", binding

    def subscript(self, array: Any, index: Sequence[Any]) -> str:
        parts = [self._slice(part) if type(part) is slice else self.text(part) for part in index]
        if len(index) == 1 and type(index[0]) is tuple:
            parts.append("")
        return f"{self.text(array, ATOM)}[{', '.join(parts) or '()'}]"

    def _slice(self, part: slice) -> str:
        bounds = (part.start, part.stop, part.step)[: 2 if part.step is None else 3]
        return ":".join(["" if bound is None else self.text(bound) for bound in bounds])

    def expression(self, node: Node) -> Expression:
        return EXPRESSIONS[node.op](self, node)

    def store(self, node: Node) -> str:
        array, index, _ = node.args
        index = _trimmed(index) if node.op is Op.STORE else index
        return f"{self.subscript(array, index)} = {self.stored(node)}"

    def stored(self, node: Node) -> str:
        return self.text(node.args[2])


Speller = Callable[[Syntax, Node], Expression]
EXPRESSIONS: dict[Op, Speller] = {}


def _spells(*ops: Op) -> Callable[[Speller], Speller]:
    def register(speller: Speller) -> Speller:
        EXPRESSIONS.update(dict.fromkeys(ops, speller))
        return speller

    return register


def _dtype(value: Value) -> np.dtype[Any]:
    assert isinstance(value.type, ArrayType | ScalarType)
    return value.type.dtype


def _shape(value: Value) -> tuple[Any, ...]:
    return value.type.shape if isinstance(value.type, ArrayType) else ()


def _trimmed(index: Sequence[Any]) -> Sequence[Any]:
    """A basic index without the trailing colons that NumPy implies."""
    end = len(index)
    while end > 1 and is_whole(index[end - 1]):
        end -= 1
    return index[:end]


@_spells(Op.PYTHON, Op.UFUNC)
def _arithmetic(syntax: Syntax, node: Node) -> Expression:
    attrs = node.attrs
    function = attrs["function"] if node.op is Op.PYTHON else attrs.get("operator")
    if form := AUGMENTED.get(id(function)):
        return syntax.infix(form, *node.args)
    if function is None:
        return syntax.call(attrs["ufunc"], node.args, **attrs.get("keywords", {}))
    return syntax.apply(function, node.args)


@_spells(Op.WHERE)
def _where(syntax: Syntax, node: Node) -> Expression:
    return syntax.call(np.where, node.args)


@_spells(Op.CAST)
def _cast(syntax: Syntax, node: Node) -> Expression:
    (source,), (result,) = node.args, node.results
    if isinstance(result.type, ScalarType):
        return syntax.call(result.type.cls, node.args)
    if not (isinstance(source, Value) and isinstance(source.type, ArrayType)):
        return syntax.call(np.array, (source, _dtype(result)))
    order = node.attrs.get("order", "K")
    if source.type.dtype == _dtype(result) and source.type.dtype.char == _dtype(result).char:
        return syntax.method(source, "copy", *([] if order == "C" else [order]))
    return syntax.method(source, "astype", _dtype(result), *([] if order == "K" else [order]))


@_spells(Op.DIM)
def _dim(syntax: Syntax, node: Node) -> Expression:
    return f"{syntax.text(node.args[0], ATOM)}.shape[{node.attrs['axis']:d}]", ATOM


@_spells(Op.VIEW)
def _view(syntax: Syntax, node: Node) -> Expression:
    array, index = node.args
    index = _trimmed(index) if _shape(node.results[0]) else (*index, ...)
    return syntax.subscript(array, index), ATOM


@_spells(Op.LOAD, Op.GATHER)
def _read(syntax: Syntax, node: Node) -> Expression:
    return syntax.subscript(*node.args), ATOM


@_spells(Op.TRANSPOSE)
def _transpose(syntax: Syntax, node: Node) -> Expression:
    axes = tuple(node.attrs["axes"])
    if axes == tuple(reversed(range(len(axes)))):
        return f"{syntax.text(node.args[0], ATOM)}.T", ATOM
    return syntax.method(node.args[0], "transpose", *axes)


@_spells(Op.RESHAPE)
def _reshape(syntax: Syntax, node: Node) -> Expression:
    array, shape = node.args
    return syntax.method(array, "reshape", *(shape or [()]))


@_spells(Op.FULL)
def _full(syntax: Syntax, node: Node) -> Expression:
    shape, fill, like = node.args
    default = "C" if like is None else "K"
    order = node.attrs.get("order", default)
    keywords: dict[str, Any] = {"dtype": _dtype(node.results[0])}
    if order != default:
        keywords["order"] = order
    args: list[Any]
    if fill is None:
        name, args = "empty", []
    elif type(fill) in (bool, int, float) and fill == 0 and math.copysign(1, fill) > 0:
        name, args = "zeros", []
    else:
        name, args = "full", [fill]
    if like is None:
        return syntax.call(getattr(np, name), [shape, *args], **keywords)
    return syntax.call(getattr(np, f"{name}_like"), [like, *args], **keywords, shape=shape)


@_spells(Op.ARANGE)
def _arange(syntax: Syntax, node: Node) -> Expression:
    return syntax.call(np.arange, node.args, dtype=_dtype(node.results[0]))


@_spells(Op.PACK)
def _pack(syntax: Syntax, node: Node) -> Expression:
    shape, dtype = _shape(node.results[0]), _dtype(node.results[0])
    if not node.args:
        return syntax.call(np.empty, (shape, dtype))
    rows: list[Any] = list(node.args)
    for length in reversed(shape):
        rows = [rows[start : start + length] for start in range(0, len(rows), length)]
    return syntax.call(np.array, (rows[0], dtype))


@_spells(Op.CONCATENATE)
def _concatenate(syntax: Syntax, node: Node) -> Expression:
    keywords = {"axis": node.attrs["axis"]}
    if any(_dtype(array) != _dtype(node.results[0]) for array in node.args):
        keywords["dtype"] = _dtype(node.results[0])
    return syntax.call(np.concatenate, (node.args,), **keywords)


@_spells(Op.REDUCE)
def _reduce(syntax: Syntax, node: Node) -> Expression:
    (array,), kind, axes = node.args, node.attrs["kind"], tuple(node.attrs["axes"])
    dtype = _dtype(node.results[0])
    keywords: dict[str, Any] = {}
    if len(axes) != len(_shape(array)):
        keywords["axis"] = axes[0] if len(axes) == 1 else axes
    if kind in ("sum", "prod", "mean") and (dtype != _dtype(array) or dtype.kind not in "fc"):
        keywords["dtype"] = dtype
    if node.attrs.get("keepdims"):
        keywords["keepdims"] = True
    return syntax.method(array, kind, **keywords)


@_spells(Op.SCAN)
def _scan(syntax: Syntax, node: Node) -> Expression:
    accumulate, dtype = node.attrs["ufunc"].accumulate, _dtype(node.results[0])
    return syntax.call(accumulate, node.args, axis=node.attrs["axis"], dtype=dtype)


@_spells(Op.MATMUL)
def _matmul(syntax: Syntax, node: Node) -> Expression:
    return syntax.apply(operator.matmul, node.args)


@_spells(Op.CALL)
def _call(syntax: Syntax, node: Node) -> Expression:
    function, names = node.call.function, node.call.keywords
    if not names:
        return syntax.apply(function, node.args)
    keywords = dict(zip(names, node.args[-len(names) :], strict=True))
    return syntax.call(function, node.args[: -len(names)], **keywords)
