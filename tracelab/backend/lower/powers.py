"""NumPy takes a root or a reciprocal for some exponents, if one exponent serves all elements.

Those differ from a power at -0 and the infinities, and for complex numbers on the axes too.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tracelab.backend.loops.expr import ONE, Expr, Kind, const, primitive, select
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.operations import convert, predicate, ufunc
from tracelab.backend.select.legality import is_array
from tracelab.graph.ir import Node
from tracelab.graph.types import ScalarType

_SHORTCUTS: dict[float, np.ufunc] = {0.5: np.sqrt, -1: np.reciprocal}


def with_shortcuts(node: Node, operands: Sequence[Array], element: Expr) -> Expr:
    """The element of any ufunc's node, as NumPy computes it for these operands."""
    type = element.type
    if node.attrs.get("ufunc") is not np.power or type.dtype.kind not in "fc":
        return element
    by_operator = node.attrs.get("operator") is not None
    if not _has_one_exponent(*operands) or (by_operator and not any(map(is_array, node.args))):
        return element
    function = operator.pow if by_operator and is_array(node.args[0]) else np.power
    base, exponent = element.args
    for special in _special_exponents(function, type, exponent.type):
        if exponent.kind is not Kind.CONST:
            chosen = predicate(np.equal, convert(exponent, type), const(type.cls(special)))
            short = ufunc(_SHORTCUTS[special], type, _one_unless(chosen, convert(base, type)))
            element = select(chosen, short, element)
        elif exponent.value == special:
            return ufunc(_SHORTCUTS[special], type, convert(base, type))
    return element


def _has_one_exponent(base: Array, exponent: Array) -> bool:
    def is_single(array: Array) -> bool:
        return array.mask is None and all(length is ONE for length in array.shape)

    return not exponent.shape or (is_single(exponent) and not is_single(base))


def _one_unless(chosen: Expr, number: Expr) -> Expr:
    """The shortcut is computed for other exponents too, and must not raise a flag then."""
    if number.type.dtype.kind == "f":
        return primitive("one_unless", number.type, chosen, number)
    return select(chosen, number, const(number.type.cls(1)))


@functools.cache
def _special_exponents(
    function: Callable[..., Any], loop: ScalarType, exponent: ScalarType
) -> list[float]:
    """Those whose shortcut shows. It depends on NumPy's release, and on the exponent's class."""
    bases = np.array([-np.inf, np.inf], loop.dtype)
    found = []
    with np.errstate(all="ignore"):
        for special, shortcut in _SHORTCUTS.items():
            number = exponent.cls(np.array(special).astype(exponent.dtype))
            taken, plain = function(bases, number), np.power(bases, np.full_like(bases, special))
            is_short = np.array_equal(taken, shortcut(bases), equal_nan=True)
            if number == special and is_short and not np.array_equal(taken, plain, equal_nan=True):
                found.append(special)
    return found
