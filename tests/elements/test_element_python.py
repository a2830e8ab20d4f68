import cmath
import math
import operator

import numpy as np
import pytest

from tracelab.graph.ir import Op

ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv]
REAL = [operator.floordiv, operator.mod, operator.pow, operator.lt, operator.ge, operator.eq]
BITS = [operator.and_, operator.xor, operator.lshift, operator.rshift, math.gcd]
UNARY = [operator.neg, abs, bool, int, float, round, operator.not_, math.floor, math.ceil]
MATH = "sqrt exp log log10 log1p sin tan acos atanh cosh erf isnan isinf isfinite degrees radians"

CASES = [
    *(
        (f, types)
        for f in ARITHMETIC + REAL
        for types in [(int, int), (float, float), (int, float)]
    ),
    *(
        (f, types)
        for f in [*ARITHMETIC, operator.ne]
        for types in [(complex, complex), (float, complex), (complex, int)]
    ),
    *((f, (int, int)) for f in BITS),
    *((f, (bool, bool)) for f in (operator.add, operator.or_, operator.lt)),
    *((f, (cls,)) for f in UNARY for cls in (int, float)),
    *((f, (np.float32,)) for f in (int, float, round, bool, math.sqrt, math.floor)),
    *((getattr(math, name), (float,)) for name in MATH.split()),
    *((f, (float, float)) for f in (math.atan2, math.fmod, math.log, math.isclose, min, max)),
    (int, (np.uint64,)),
    (math.isqrt, (int,)),
    (math.factorial, (int,)),
    (operator.invert, (int,)),
    (complex, (float, int)),
    (np.imag, (np.complex64,)),
    (abs, (complex,)),
]
UNBOUNDED = (operator.pow, operator.lshift, math.factorial)


def is_modest(number):
    return cmath.isfinite(number) and (number == 0 or 1e-9 < abs(number) < 1e9)


@pytest.mark.parametrize(
    ("function", "types"),
    CASES,
    ids=[f"{f.__name__}-{'-'.join(t.__name__ for t in types)}" for f, types in CASES],
)
def test_gives_cpythons_result_or_fails(function, types, loop, edges):
    result = type(function(*(cls(0.5 if function is math.atanh else 1) for cls in types[:1]),
                           *(cls(2) for cls in types[1:])))  # fmt: skip
    columns = edges(*types)
    values, failures, _ = loop(Op.PYTHON, {"function": function}, types, result)(*columns)
    for value, failed, *row in zip(values, failures, *columns, strict=True):
        args = [cls(item) for cls, item in zip(types, row, strict=True)]
        if function in UNBOUNDED and type(args[-1]) is int and args[-1] > 1000:
            assert failed or args[0] in (-1, 0, 1)
            continue
        try:
            expected = function(*args)
        except (ArithmeticError, ValueError):
            assert failed, args
            continue
        if failed:
            ordinary = type(expected) is result and abs(expected) < 1e9 and expected != 0
            assert not (ordinary and all(map(is_modest, args))), args
        elif function is abs and types == (complex,):
            assert value == pytest.approx(expected, rel=4e-16, nan_ok=True)
        else:
            assert repr(result(value)) == repr(expected), args


@pytest.mark.parametrize("digits", [0, 1, 2, 6])
def test_round_to_digits_sees_the_exact_value(digits, loop):
    numbers = np.arange(-4000, 4000) / (2 * 10**digits)
    values, failed, _ = loop(Op.PYTHON, {"function": round}, [float, digits], float)(numbers)
    assert not failed.any()
    assert repr(values.tolist()) == repr([round(x, digits) for x in numbers.tolist()])


@pytest.mark.parametrize(
    ("cls", "exponent"), [(int, 0), (int, 5), (int, -2), (complex, 2), (complex, 5), (float, 0.5)]
)
def test_constant_powers(cls, exponent, loop):
    bases = [cls(n) * (1 - 0.3j if cls is complex else 1) for n in (1, 2, 7, 6208)]
    expected = [base**exponent for base in bases]
    native = loop(Op.PYTHON, {"function": operator.pow}, [cls, exponent], type(expected[0]))
    values, failed, _ = native(bases)
    assert not failed.any()
    assert values.tolist() == expected
