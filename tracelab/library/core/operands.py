"""What rules take and give: graph values and constants, nested in plain containers."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, Protocol, TypeAlias, TypeGuard

import numpy as np

from tracelab.graph.ir import Value
from tracelab.graph.types import (
    PYTHON_NUMBERS,
    ArrayType,
    Dim,
    ObjectType,
    ScalarType,
    is_number,
)

DType = np.dtype[Any]
Shape = tuple[Dim, ...]

BOOL = ScalarType(bool)
INDEX_DTYPE = np.dtype(np.intp)
TEXT = ObjectType(str)


@dataclass(frozen=True)
class Foreign:
    """An object of the user's that only the tracer understands, such as a callback."""

    cls: type
    token: object
    # Makes it an input of the graph, if it comes from outside and has not been changed. The
    # argument gives the detail of its type, which is guarded.
    adopt: Callable[[Callable[[Any], Hashable]], Value | None] | None = None


class IndexTrick(Protocol):
    """`np.mgrid`, `np.r_` and their kin."""

    def __getitem__(self, key: Any, /) -> Any: ...


Number: TypeAlias = bool | int | float | complex | np.number[Any] | np.bool
# A number or an array: what arithmetic takes and gives.
Numeric: TypeAlias = Value | Number
Integer: TypeAlias = Value | int | np.integer[Any]
# The callables are classes, ufuncs, the functions of the registry and SciPy's distributions.
Constant: TypeAlias = (
    Number
    | str
    | bytes
    | EllipsisType
    | DType
    | np.finfo
    | np.iinfo
    | IndexTrick
    | Callable[..., Any]
    | None
)
# A sequence is a tuple, a list or a range, and a mapping is a dict.
Operand: TypeAlias = (
    "Value | Foreign | Constant | slice | Sequence[Operand] | Mapping[str, Operand]"
)


@dataclass(frozen=True)
class Method:
    """What `attribute` gives for the name of a method."""

    name: str


@dataclass(frozen=True)
class Either:
    """A result whose type depends on the data: the option whose flag is true."""

    flags: tuple[Value, ...]
    options: tuple[Value, ...]


@dataclass(frozen=True)
class Inline:
    """A result that the tracer gets by inlining one of the functions in `polyfills`."""

    function: Callable[..., Any]
    args: tuple[Operand, ...]


# What a rule gives.
Result: TypeAlias = "Operand | Either | Inline"


class WillRaise(Exception):  # noqa: N818 - it is control flow, and never reaches users
    """The call is certain to raise at run time, so the tracer leaves it to CPython."""


class Decline(Exception):  # noqa: N818 - it is control flow, and never leaves this package
    """A rule does not cover this form of its function, which then becomes a library call."""


def require(condition: object) -> None:
    """Go on with a rule only if the condition holds."""
    if not condition:
        raise Decline


def leaves(operand: Operand) -> Iterator[Operand]:
    """Everything in an operand that is not a container."""
    if isinstance(operand, tuple | list):
        for item in operand:
            yield from leaves(item)
    elif type(operand) is dict:
        yield from leaves(list(operand.values()))
    elif type(operand) is slice:
        yield from (operand.start, operand.stop, operand.step)
    else:
        yield operand


def is_static(operand: Operand) -> bool:
    """Whether it consists of constants only."""
    return not any(type(leaf) in (Value, Foreign) for leaf in leaves(operand))


def adopted(operand: Operand, describe: Callable[[Any], Hashable]) -> Value:
    """The value for a library's object that is only read. `describe` gives None to refuse it."""
    if type(operand) is Foreign and operand.adopt is not None:
        operand = operand.adopt(describe)
    if type(operand) is not Value or getattr(operand.type, "detail", None) is None:
        raise Decline
    return operand


def is_array(operand: Operand) -> TypeGuard[Value]:
    return type(operand) is Value and type(operand.type) is ArrayType


def is_sequence(operand: Operand) -> TypeGuard[Sequence[Operand]]:
    return isinstance(operand, tuple | list | range)


def array_of(operand: Operand) -> Value:
    """Go on with a rule only if the operand is an array."""
    if not is_array(operand):
        raise Decline
    return operand


def items_of(operand: Operand) -> Sequence[Operand]:
    """Go on with a rule only if the operand is a tuple, a list or a range."""
    if not is_sequence(operand):
        raise Decline
    return operand


def one_of(operand: Operand, options: Iterable[str]) -> str:
    """Go on with a rule only if the operand is one of these strings."""
    if type(operand) is not str or operand not in options:
        raise Decline
    return operand


def scalar_class(operand: Operand) -> type | None:
    """The exact class of a number, be it a value or a constant."""
    if type(operand) is Value:
        return operand.type.cls if type(operand.type) is ScalarType else None
    return type(operand) if is_number(operand) else None


def object_class(operand: Operand) -> type | None:
    """The exact class of a value that is neither an array nor a number."""
    if type(operand) is Value and type(operand.type) is ObjectType:
        return operand.type.cls
    return None


def class_of(operand: Operand) -> type:
    if is_array(operand):
        return np.ndarray
    if type(operand) is Foreign:
        return operand.cls
    return scalar_class(operand) or object_class(operand) or type(operand)


def is_scalar(operand: Operand) -> TypeGuard[Numeric]:
    return scalar_class(operand) is not None


def is_python_number(operand: Operand) -> bool:
    return scalar_class(operand) in PYTHON_NUMBERS


def is_integer(operand: Operand) -> TypeGuard[Integer]:
    """Whether it is a Python or NumPy integer; a bool is not."""
    cls = scalar_class(operand)
    return cls is not None and (cls is int or issubclass(cls, np.integer))


def is_numeric(operand: Operand) -> TypeGuard[Numeric]:
    """Whether it is a number or an array of numbers."""
    return dtype_of(operand).kind in "biufc" if is_array(operand) else is_scalar(operand)


def dtype_of(operand: Operand) -> DType:
    """The dtype of an array, or the one that `np.asarray` gives to a number."""
    if type(operand) is Value and type(operand.type) is ArrayType:
        return operand.type.dtype
    cls = scalar_class(operand)
    if cls is None:
        raise Decline
    return np.dtype(cls)


def shape_of(operand: Operand) -> Shape:
    if type(operand) is Value and type(operand.type) is ArrayType:
        return operand.type.shape
    require(is_scalar(operand))
    return ()


def ndim_of(operand: Operand) -> int:
    return len(shape_of(operand))


def result_type(dtype: DType, shape: Shape) -> ArrayType | ScalarType:
    """The type of a result that NumPy turns into a scalar when it has no axes."""
    return ArrayType(dtype, shape) if shape else ScalarType(dtype.type)


def numeric_dtype(spec: Operand) -> DType:
    """The numeric dtype in native byte order that a `dtype=` argument names."""
    require(is_static(spec))
    try:
        dtype: DType = np.dtype(spec)  # type: ignore[arg-type] # NumPy is the judge
    except (TypeError, ValueError):
        raise WillRaise from None
    require(dtype.kind in "biufc" and dtype.isnative and dtype.metadata is None)
    return dtype


def has_dtype(operand: Operand, dtype: DType) -> bool:
    """`long` and `longlong` compare equal, yet their scalars have different classes."""
    return dtype_of(operand) == dtype and dtype_of(operand).char == dtype.char


def promote(*operands: Operand) -> DType:
    """`np.result_type`, with Python numbers weak."""
    return np.result_type(
        *(class_of(item)() if is_python_number(item) else dtype_of(item) for item in operands)
    )
