"""Checks that the real generators keep their state, and make their numbers, as kernels do.

Each formula here is the one that a kernel follows. Python rounds every step, as a kernel does,
whereas a C compiler may have fused NumPy's multiplications and additions.
"""

from __future__ import annotations

import ctypes
import functools
import math
import random
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tracelab.assumptions import assumption, expect
from tracelab.backend.machine import host
from tracelab.backend.routines import streams

_COUNT = 64
_IN_PYTHON = "NumPy's random draws are calls of Python's"
# NumPy's C functions that kernels call with the parameters of the method of that name.
_EXPORTED: dict[str, tuple[float, ...]] = {
    **dict.fromkeys(("standard_normal", "standard_exponential", "standard_cauchy"), ()),
    **dict.fromkeys(("normal", "laplace", "logistic", "gumbel", "lognormal"), (0.3, 1.7)),
    **dict.fromkeys(("gamma", "beta"), (0.3, 1.7)),
    **dict.fromkeys(("exponential", "rayleigh", "chisquare", "standard_t", "poisson"), (12.3,)),
    "geometric": (0.3,),
}


def _same(new: Callable[[], Any], name: str, formula: Callable[..., Any], *args: Any) -> None:
    """`formula(generator, *args)` must give the numbers of the method, and leave its state."""
    ours, theirs = new(), new()
    got = [formula(ours, *args) for _ in range(_COUNT)] + [ours.random()]
    wanted = [getattr(theirs, name)(*args) for _ in range(_COUNT)] + [theirs.random()]
    expect(got == wanted, f"`{type(ours).__name__}.{name}` gives other numbers here")


def _in_c(name: str, result: Any, source: Any, *args: Any) -> Any:
    bitgen = ctypes.c_void_p(id(source) + streams.bitgen_offset(source.__class__))
    given = [bitgen, *[ctypes.c_double(arg) if type(arg) is float else arg for arg in args]]
    return ctypes.CFUNCTYPE(result, *map(type, given))(streams.distribution(name))(*given)


@assumption("numpy.generators", _IN_PYTHON)
def ASSUMED_GENERATORS() -> None:
    bits = np.random.MT19937(0)
    # A kernel holds the lock while a signal handler, which might draw, runs.
    is_reentrant = isinstance(bits.lock, type(threading.RLock()))
    expect(is_reentrant, "a generator's lock is not re-entrant before NumPy 2.4")
    streams.distribution("normal")
    for cls in (np.random.Generator, np.random.RandomState):
        source: Any = cls(bits)
        expect(streams.lock_of(source) is bits.lock, f"a {cls.__name__} has another lock")
        start = id(source) + streams.bitgen_offset(cls)
    source.standard_normal()
    flag = ctypes.c_int.from_address(start + streams.HAS_SPARE).value
    spare = ctypes.c_double.from_address(start + streams.SPARE).value
    expect((flag, spare) == source.get_state()[3:], "a RandomState is laid out differently")


def _between(source: Any, low: int, high: int) -> int:
    out, masked = ctypes.c_int64(), ctypes.c_int(type(source) is np.random.RandomState)
    bounds = map(ctypes.c_int64, (low, high - low - 1, 1))
    _in_c("bounded_uint64_fill", None, source, *bounds, masked, ctypes.pointer(out))
    return out.value


def _uniform(source: Any, low: float, high: float) -> Any:
    return _in_c("uniform", ctypes.c_double, source, low, high - low)


def _binomial(source: Any, n: int, p: float) -> Any:
    cache = (ctypes.c_int64 * streams.BINOMIAL_WORDS)()
    return _in_c("binomial", ctypes.c_int64, source, p, ctypes.c_int64(n), ctypes.pointer(cache))


def _weighted(source: Any, count: int, size: None, replace: bool, p: Any) -> int:
    return int((np.cumsum(p) / np.cumsum(p)[-1] <= source.random()).sum())


def _permutation(source: Any, count: int) -> list[int]:
    items = list(range(count))
    for last in range(count - 1, 0, -1):
        other = _in_c("interval", ctypes.c_int64, source, ctypes.c_int64(last))
        items[last], items[other] = items[other], items[last]
    return items


def _by_inversion(source: Any) -> float:
    return -math.log(1 - source.random())


def _generator() -> Any:
    return np.random.default_rng(1)


def _legacy() -> Any:
    return np.random.RandomState(1)


@assumption("numpy.draws", _IN_PYTHON, depends_on=host.fingerprint)
def ASSUMED_DRAWS() -> None:
    expect(ASSUMED_GENERATORS.holds(), "they cannot be checked without `numpy.generators`")
    for name, args in _EXPORTED.items():
        result = ctypes.c_int64 if name in ("poisson", "geometric") else ctypes.c_double
        for new in (_generator, _legacy) if name == "poisson" else (_generator,):
            _same(new, name, functools.partial(_in_c, name, result), *args)
    _same(_generator, "binomial", _binomial, 90, 0.4)
    _same(_legacy, "exponential", lambda source, scale: scale * _by_inversion(source), 1.7)
    for new, integers in ((_generator, "integers"), (_legacy, "randint")):
        _same(new, "random", functools.partial(_in_c, "standard_uniform", ctypes.c_double))
        _same(new, "uniform", _uniform, 0.3, 1.7)
        _same(new, integers, _between, -3, 1000)
        _same(new, "choice", lambda source, count: _between(source, 0, count), 11)
        _same(new, "choice", _weighted, 3, None, True, np.array([0.2, 0.7, 0.1]))
        same = _permutation(new(), _COUNT) == new().permutation(_COUNT).tolist()
        expect(same, "`permutation` gives another order here")


def _polar(source: Any) -> Iterator[float]:
    while True:
        x, y = 2 * source.random() - 1, 2 * source.random() - 1
        if 0 < (square := x * x + y * y) < 1:
            factor = math.sqrt(-2 * math.log(square) / square)
            yield from (factor * y, factor * x)


@assumption("numpy.legacy_normal", "normal draws of `np.random` are calls of Python's")
def ASSUMED_LEGACY_NORMAL() -> None:
    source = _legacy()
    wanted = np.concatenate([source.normal(0.3, 1.7, _COUNT), source.lognormal(0.3, 1.7, _COUNT)])
    normals = _polar(_legacy())
    got = [end(0.3 + 1.7 * next(normals)) for end in (float, math.exp) for _ in range(_COUNT)]
    expect(got == wanted.tolist(), "this build of NumPy rounds them differently")


def _below(source: Any, limit: int) -> int:
    while (number := int(source.getrandbits(32)) >> (32 - limit.bit_length())) >= limit:
        pass
    return number


def _from_words(source: Any) -> Any:
    return (source.getrandbits(32) >> 5 << 26 | source.getrandbits(32) >> 6) * 2.0**-53


def _box_muller(source: Any, mean: float, scale: float) -> Any:
    number, source.gauss_next = source.gauss_next, None
    if number is None:
        angle, radius = source.random() * math.tau, math.sqrt(2 * _by_inversion(source))
        number, source.gauss_next = math.cos(angle) * radius, math.sin(angle) * radius
    return mean + scale * number


@assumption("cpython.random", "the `random` module's draws are calls of Python's", depends_on=tuple)
def ASSUMED_STANDARD_DRAWS() -> None:
    new = functools.partial(random.Random, 1)
    (source := new()).random()
    *words, position = source.getstate()[1]
    found = ctypes.string_at(id(source), type(source).__basicsize__)[streams.POSITION :]
    is_there = found.startswith(np.array([position, *words], np.uint32).tobytes())
    expect(is_there, "a `random.Random` is laid out differently")
    _same(new, "random", _from_words)
    _same(new, "randrange", _below, 1000)
    _same(new, "randint", lambda source, a, b: a + _below(source, b - a + 1), -3, 4)
    _same(new, "choice", lambda source, items: items[_below(source, len(items))], "abcde")
    _same(new, "uniform", lambda source, a, b: a + (b - a) * source.random(), 0.3, 1.7)
    _same(new, "expovariate", lambda source, rate: _by_inversion(source) / rate, 1.7)
    _same(new, "gauss", _box_muller, 0.3, 1.7)
