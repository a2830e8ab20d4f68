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
MATH += " gamma lgamma"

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
    *((math.hypot, (float,) * count) for count in (1, 2)),
    (math.remainder, (float, float)),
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


def reals(seed):
    rng, count = np.random.default_rng(seed), 1500
    groups = [
        *(rng.uniform(-size, size, count) for size in (1, 7, 30, 210)),
        rng.choice([-1, 1], count) * 2.0 ** rng.uniform(-1070, 1020, count),
        rng.integers(-9, 9, count) + rng.uniform(-1e-3, 1e-3, count),
        np.resize(np.arange(-400, 400) / 2, count),
    ]
    return np.concatenate(groups)


ONE_REAL = """gamma lgamma erf erfc cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos
atan sinh cosh tanh asinh acosh atanh"""
TWO_REALS = "hypot log remainder fmod atan2 pow"


@pytest.mark.parametrize(
    ("name", "types"),
    [
        *((name, [float]) for name in ONE_REAL.split()),
        *((name, [float, float]) for name in TWO_REALS.split()),
        *(("pow", [base, float]) for base in (2.0, 8.0, 10.0)),
        ("hypot", [float] * 3),
        ("hypot", [float] * 6),
        ("log", [float, 10]),
    ],
    ids=str,
)
def test_math_has_cpythons_digits(name, types, loop):
    function = getattr(math, name)
    columns = [reals(seed) for seed in range(types.count(float))]
    values, failures, _ = loop(Op.PYTHON, {"function": function}, types, float)(*columns)
    for value, failed, *row in zip(
        *(x.tolist() for x in (values, failures, *columns)), strict=True
    ):
        args = [row.pop(0) if each is float else each for each in types]
        try:
            expected = function(*args)
        except (ArithmeticError, ValueError):
            assert failed, args
        else:
            assert abs(expected) < 1e-307 if failed else repr(value) == repr(expected), args
