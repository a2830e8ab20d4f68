import os
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from llvmlite import ir

from tracelab.backend import elements
from tracelab.backend.machine import blas, capi, flags, linear_algebra, pool, threads
from tracelab.backend.machine.code import compile_module
from tracelab.backend.machine.emitting import F64, i64
from tracelab.graph.types import ScalarType


def builtin(key, body):
    """`body(builder, argument)` emits the function and gives the object that it returns."""
    module = ir.Module()
    function = ir.Function(module, capi.FASTCALL, "f")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(body(builder, lambda index: capi.argument(builder, function.args[1], index)))
    return compile_module(module, f"runtime test {key}", use_disk_cache=False).builtin("f")


@pytest.mark.parametrize(
    "value",
    [True, -(2**63), 1.5, 2 - 1j, np.True_, np.int8(-3), np.uint64(2**63), np.complex64(1j)],
)
def test_numbers_survive_unboxing_and_boxing(value):
    scalar = ScalarType(type(value))

    def body(builder, argument):
        number = elements.unbox(builder, argument(0), scalar, lambda _: None)
        matches = elements.is_instance(builder, argument(0), scalar)
        items = (
            elements.box(builder, number, scalar),
            elements.box(builder, matches, ScalarType(bool)),
        )
        return capi.new_tuple(builder, items)

    assert repr(builtin(type(value), body)(value)) == repr((value, True))


@pytest.mark.parametrize("zeroed", [False, True])
def test_new_arrays_own_their_data_and_know_their_order(zeroed):
    def body(builder, argument):
        dims = [capi.array_dim(builder, argument(0), axis) for axis in (0, 1)]
        strides = [capi.array_stride(builder, argument(0), axis) for axis in (0, 1)]
        return capi.new_array(builder, np.dtype("f4"), dims, strides, zeroed)

    model = np.ones((3, 5), "f4", order="F")
    array = builtin(f"array {zeroed}", body)(model)
    assert (array.shape, array.strides, array.flags) == (model.shape, model.strides, model.flags)
    assert not (zeroed and array.any())


def test_a_failed_call_releases_the_rest_of_a_tuple():
    def body(builder, argument):
        capi.incref(builder, argument(1))
        result = capi.call_object(builder, argument(0), [argument(1)])
        return capi.new_tuple(builder, [argument(1), result])

    function, item = builtin("call", body), []
    references = sys.getrefcount(item)
    assert function(len, item) == ([], 0)
    with pytest.raises(TypeError):
        function(abs, item)
    assert sys.getrefcount(item) == references


@pytest.mark.skipif(not linear_algebra.blas(), reason="NumPy's BLAS was not found")
@pytest.mark.parametrize("dtype", list(map(np.dtype, "fdFD")))
def test_blas_products(dtype):
    def body(builder, argument):
        a, b, c, y = (capi.array_data(builder, argument(index)) for index in range(4))
        two, three, four = map(i64, (2, 3, 4))
        blas.gemm(builder, dtype, False, True, two, four, three, a, three, b, three, c, four)
        blas.syrk(builder, dtype, True, three, two, a, three, y)
        return capi.none(builder)

    a, b = (np.arange(n * 3, dtype=dtype).reshape(n, 3) + 1 for n in (2, 4))
    c, y = np.empty((2, 4), dtype), np.zeros((3, 3), dtype)
    builtin(f"blas {dtype}", body)(a, b, c, y)
    assert (c == a @ b.T).all()
    assert (y == np.triu(a.T @ a)).all()


@pytest.fixture(scope="module")
def invert():
    """Replaces each element by its reciprocal, as one chunk each, and gives the flags."""

    def body(builder, argument):
        chunk = ir.Function(builder.module, pool.CHUNK, "chunk")
        inner = ir.IRBuilder(chunk.append_basic_block())
        place = inner.gep(chunk.args[0], [chunk.args[1]], source_etype=F64)
        inner.store(inner.fdiv(F64(1), inner.load(place, typ=F64)), place)
        inner.ret_void()
        data, count = capi.array_data(builder, argument(0)), capi.array_dim(builder, argument(0), 0)
        state = capi.release_gil(builder)
        flags.clear_flags(builder)
        pool.parallel_for(builder, chunk, data, count)
        raised = flags.read_flags(builder)
        capi.take_gil(builder, state)
        return elements.box(builder, raised, ScalarType(np.int32))

    return builtin("pool", body)


def runs_each_chunk_once(invert, sizes=(0, 1, 2, 3, 1000, 50_000)):
    arrays = [np.full(size, 2.0) for size in sizes]
    return all(invert(array) == 0 and (array == 0.5).all() for array in arrays)


def test_concurrent_callers_share_the_pool(invert):
    with ThreadPoolExecutor(8) as executor:
        assert all(executor.map(runs_each_chunk_once, [invert] * 100))


def test_flags_come_back_from_every_thread(invert):
    for position in range(0, 50_000, 2499):
        array = np.ones(50_000)
        array[position] = 0
        assert invert(array) == flags.DIVIDE
        assert runs_each_chunk_once(invert)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_both_sides_of_a_fork_go_on(invert, monkeypatch):
    monkeypatch.setenv("TRACELAB_NUM_THREADS", "5")
    assert runs_each_chunk_once(invert)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Other tests may have left threads.
        child = os.fork()
    if child == 0:
        os._exit(not (pool.threads() == 5 and all(map(runs_each_chunk_once, [invert] * 20))))
    assert os.waitpid(child, 0)[1] == 0
    assert runs_each_chunk_once(invert)


def test_thread_limits(monkeypatch):
    for name in ("TRACELAB", "OMP", "NUMBA"):
        monkeypatch.delenv(f"{name}_NUM_THREADS", raising=False)
    assert 1 <= threads.allowed() <= os.cpu_count()
    assert threads.allowed(forked=True) == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "1,4")
    assert threads.allowed() == 1
    monkeypatch.setenv("TRACELAB_NUM_THREADS", "3")
    assert threads.allowed() == threads.allowed(forked=True) == 3
