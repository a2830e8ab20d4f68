"""The functions of `math` and `cmath`, and the methods of numbers, that are made of simpler ones.

They sit in scalar loops, which a single library call would keep from being native.
"""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.library.core import primitives
from tracelab.library.core.operands import (
    Operand,
    class_of,
    is_scalar,
    items_of,
    require,
)
from tracelab.library.core.registry import allow, rule
from tracelab.library.core.shapes import check
from tracelab.library.core.terms import term
from tracelab.library.python.operators import apply
from tracelab.library.python.scalars import python, to_complex, to_float

# Beyond this, `cmath.exp` takes care not to overflow early.
_LARGEST_EXPONENT = 700.0


def _real(builder: Builder, x: Operand) -> Operand:
    require(is_scalar(x))
    return to_float(builder, x)


@rule("math.isclose", folds=True)
def isclose(
    builder: Builder, a: Operand, b: Operand, *, rel_tol: Operand = 1e-09, abs_tol: Operand = 0.0
) -> Operand:
    x, y, relative, absolute = (term(builder, _real(builder, n)) for n in (a, b, rel_tol, abs_tol))
    check(builder, ((relative >= 0) & (absolute >= 0)).operand)
    with primitives.ignoring(builder):
        gap = abs(y - x)
        near = (gap <= abs(relative * y)) | (gap <= abs(relative * x)) | (gap <= absolute)
        return python(builder, bool, ((x == y) | (near & ~np.isinf(x) & ~np.isinf(y))).operand)


@rule("math.prod", folds=True)
def prod(builder: Builder, numbers: Operand, /) -> Operand:
    require(type(numbers) in (tuple, list) and all(map(is_scalar, items_of(numbers))))
    product: Operand = 1
    for number in items_of(numbers):
        product = apply(builder, operator.mul, product, number)
    return product


@rule("math.dist", folds=True)
def dist(builder: Builder, p: Operand, q: Operand, /) -> Operand:
    p, q = items_of(p), items_of(q)
    require(len(p) == len(q) > 0)
    pairs = [(_real(builder, a), _real(builder, b)) for a, b in zip(p, q, strict=True)]
    return python(builder, math.hypot, *(python(builder, operator.sub, *pair) for pair in pairs))


def _finite_parts(builder: Builder, z: Operand) -> tuple[Operand, Operand]:
    """`cmath` looks the results for infinities and NaN up in tables, which Python keeps."""
    require(is_scalar(z))
    z = to_complex(builder, z)
    check(builder, np.isfinite(term(builder, z)).operand)
    return python(builder, np.real, z), python(builder, np.imag, z)


def _from_polar(builder: Builder, radius: Operand, angle: Operand) -> Operand:
    parts = [python(builder, function, angle) for function in (math.cos, math.sin)]
    return python(builder, complex, *(python(builder, operator.mul, radius, p) for p in parts))


@rule("cmath.exp", folds=True)
def exp(builder: Builder, z: Operand, /) -> Operand:
    real, imag = _finite_parts(builder, z)
    check(builder, python(builder, operator.lt, real, _LARGEST_EXPONENT))
    return _from_polar(builder, python(builder, math.exp, real), imag)


@rule("cmath.rect", folds=True)
def rect(builder: Builder, r: Operand, phi: Operand, /) -> Operand:
    polar = python(builder, complex, _real(builder, r), _real(builder, phi))
    return _from_polar(builder, *_finite_parts(builder, polar))


@rule("cmath.phase", folds=True)
def phase(builder: Builder, z: Operand, /) -> Operand:
    return python(builder, math.atan2, *_finite_parts(builder, z)[::-1])


def _register_like_numpy(name: str) -> None:
    @rule(f"cmath.{name}", folds=True)
    def like_numpy(builder: Builder, z: Operand, /) -> Operand:
        require(is_scalar(z))
        number = term(builder, to_complex(builder, z))
        with primitives.ignoring(builder):
            result = getattr(np, name)(number)
        # Otherwise `cmath` raises, or has a convention of its own.
        check(builder, (np.isfinite(number) & np.isfinite(result)).operand)
        return to_complex(builder, result.operand)


for _name in ("cos", "cosh", "sin", "sinh", "sqrt"):
    _register_like_numpy(_name)


def conjugate(builder: Builder, z: Operand, /) -> Operand:
    require(class_of(z) is not bool)
    if class_of(z) is not complex:
        return z
    return to_complex(builder, np.conjugate(term(builder, z)).operand)


def is_integer(builder: Builder, x: Operand, /) -> Operand:
    require(class_of(x) in (float, np.float64))
    number = term(builder, x)
    return python(builder, bool, (np.isfinite(number) & (np.floor(number) == number)).operand)


METHODS: dict[str, Any] = {"conjugate": conjugate, "is_integer": is_integer}
METHODS |= dict.fromkeys(("bit_count", "bit_length", "hex"))

allow("math", "frexp fsum modf sumprod", folds=True)
allow(
    "cmath",
    "acos acosh asin asinh atan atanh isclose isfinite isinf isnan log log10 polar tan tanh",
    folds=True,
)
