"""What other machines do differently, by mocks of the real thing."""

import ctypes
import io
import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import tracelab
from tracelab.backend import forget_code
from tracelab.backend.intrinsics import draws
from tracelab.backend.machine import faults, host, linear_algebra, symbols, threads
from tracelab.backend.machine.code import compile_module
from tracelab.backend.routines import searching

ROOT = Path(__file__).parents[2]


def python(*arguments, cwd=ROOT):
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


@pytest.fixture
def check_again(monkeypatch, tmp_path):
    monkeypatch.setattr(tracelab.config, "cache_dir", tmp_path)
    forget_code()
    yield lambda assumption: monkeypatch.setattr(assumption, "finding", None)
    forget_code()


def layers(a, w):
    for _ in range(3):
        a = np.tanh(a @ w)
    return a


A = np.random.default_rng(0).normal(size=(64, 64)) / 8


def test_without_blas_large_products_stay_in_numpy(check_again, monkeypatch):
    check_again(linear_algebra.ASSUMED_BLAS)
    monkeypatch.setattr(linear_algebra, "blas", lambda: None)
    compiled = tracelab.jit(layers)
    np.testing.assert_allclose(compiled(A, A), layers(A, A))
    (trace,) = compiled.session.traces
    (product,) = [node.id for node in trace.nodes if node.op == "matmul"]
    (record,) = [kernel for kernel in trace.kernels if product in kernel.nodes]
    assert not record.native and "`sgemm` was not found" in record.reason


def test_a_blas_that_raises_every_flag_causes_no_warning(check_again, monkeypatch):
    noisy = compile_module(
        """
        @real = global ptr null
        @zero = global double 0.0
        @sink = global double 0.0
        define void @dgemm(i32 %o, i32 %s, i32 %t, i64 %m, i64 %n, i64 %k, double %one, ptr %a,
                           i64 %lda, ptr %b, i64 %ldb, double %none, ptr %c, i64 %ldc) {
          %real = load ptr, ptr @real
          call void %real(i32 %o, i32 %s, i32 %t, i64 %m, i64 %n, i64 %k, double %one, ptr %a,
                          i64 %lda, ptr %b, i64 %ldb, double %none, ptr %c, i64 %ldc)
          %zero = load double, ptr @zero
          %infinite = fdiv double 1.0, %zero
          store double %infinite, ptr @sink
          ret void
        }""",
        "a noisy dgemm",
    )
    real = linear_algebra.address
    ctypes.c_void_p.from_address(noisy.address("real")).value = real("dgemm")
    monkeypatch.setattr(
        linear_algebra, "address", lambda name: (noisy.address if name == "dgemm" else real)(name)
    )
    check_again(linear_algebra.ASSUMED_HONEST_FLAGS)

    @tracelab.jit
    def update(a, w):
        for _ in range(3):
            a[:] = a @ w

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(6):
            update(np.ones((2100, 64)), A)
    assert not caught and "flags on clean data" in str(update.session)
    assert "gemm" in update.session.traces[0].kernels[0].source


def test_an_interp_that_rounds_differently_is_noticed(check_again, monkeypatch):
    check_again(searching.ASSUMED_INTERP)
    real = np.interp
    monkeypatch.setattr(np, "interp", lambda *args: np.nextafter(real(*args), 9))
    assert "rounds it differently" in searching.ASSUMED_INTERP.failure()


def test_bounds_beyond_a_c_long_are_left_to_numpy(check_again, monkeypatch):
    monkeypatch.setattr(draws, "_LONG", 2**31 - 1)

    @tracelab.jit(dynamic=True)
    def total(source, high):
        result = 0
        for _ in range(50):
            result += source.randint(high)
        return result

    for high, hands_back in ((2**31 - 1, False), (2**31 + 1, True)):
        got = total(np.random.RandomState(0), high)
        assert got == total.__wrapped__(np.random.RandomState(0), high)
        notes = [note.kind for trace in total.session.traces for note in trace.notes]
        assert ("fallback" in notes) == hands_back


def test_a_failed_link_warns_once_with_its_cause(check_again, monkeypatch):
    monkeypatch.setattr(tracelab.config, "suppress_errors", True)
    monkeypatch.setattr(faults, "_told", set())
    monkeypatch.setitem(symbols._resolvers, "numpy", lambda name, cache: None)

    def fill(x):
        out = np.empty(50)
        for i in range(50):
            out[i] = x[i, 0] * 2.0
        return out

    with pytest.warns(UserWarning, match="linking failed: this process has no `numpy") as caught:
        for compiled in (tracelab.jit(fill), tracelab.jit(fill)):
            assert compiled(A).tolist() == fill(A).tolist()
    assert [each.filename for each in caught] == [__file__]
    (kernel,) = compiled.session.traces[0].kernels
    assert not kernel.native and "linking failed" in kernel.reason


def test_the_key_covers_the_blas(monkeypatch):
    monkeypatch.setattr(linear_algebra, "builds", lambda: ("another", "another"))
    assert host.fingerprint.__wrapped__() != host.fingerprint()


def test_numbas_settings_do_not_change_the_code(tmp_path):
    (tmp_path / ".numba_config.yaml").write_text("cpu_name: generic\nenable_avx: 0\n")
    from tracelab.backend.machine import compiler

    text = "define <4 x double> @f(<4 x double> %x) {%y = fadd <4 x double> %x, %x\nret <4 x double> %y}"  # noqa: E501
    script = f"from tracelab.backend.machine.compiler import assembly; print(assembly({text!r}))"
    assert python("-c", script, cwd=tmp_path).stdout.strip() == compiler.assembly(text).strip()


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, [2]),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, [3]),
        ("", {"cpu.max": "max 100000"}, []),
        (
            "5:cpuset:/x\n4:cpu,cpuacct:/docker/unseen",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            [1],
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ],
)
def test_quotas_of_containers(tmp_path, groups, files, cores):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**files, "proc/self/cgroup": groups}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert sorted(set(threads._quotas(tmp_path))) == cores


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_a_session_prints_on_any_console(monkeypatch, encoding):
    compiled = tracelab.jit(lambda x, name: x * len(name), backend="eager")
    compiled(A, "a"), compiled(A, "θθ")
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), encoding))
    print(compiled.session, compiled.session.state(3), flush=True)
    assert b"'a' -> '\\u03b8\\u03b8'" in console.buffer.getvalue()


def test_doctor_passes_here():
    done = python("-m", "tracelab", "doctor")
    assert done.returncode == 0 and "FAILED" not in done.stdout, done.stdout
    for word in (np.__version__, "processor", "dgemm", "threads", "cache", "extension", "lapack"):
        assert word in done.stdout


@pytest.mark.parametrize(
    ("damage", "told"),
    [
        ("from tracelab.backend.machine import capi; capi._ITEMS -= 8", "a tuple keeps its items"),
        (
            "from tracelab.backend.elements import ufuncs; ufuncs._simple('sqrt', 'f', abs)\n"
            "doctor._KERNELS = {'roots': lambda x: doctor.np.sqrt(x * x + 1.0)}",
            "FAILED: it differs from NumPy",
        ),
        ("doctor.SUPPORTED = False", "runs as plain Python"),
    ],
)
def test_doctor_fails_if_native_code_is_wrong_or_unavailable(damage, told):
    done = python("-c", f"from tracelab import doctor\n{damage}\nraise SystemExit(doctor.main())")
    assert done.returncode == 1 and told in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("code", "?bfF")
def test_powers_have_the_dtypes_of_this_release_of_numpy(code):
    array = np.arange(4).astype(code)
    for exponent in (2, 2.0, 0.5, np.int64(2), np.float32(2), np.float64(0.5), np.float64(3)):
        wanted = array**exponent
        literal = tracelab.jit(eval(f"lambda x: (x ** {exponent!r}).copy()"), backend="eager")
        given = tracelab.jit(lambda x, power: (x**power).copy(), backend="eager")
        for got in (literal(array), given(array, exponent)):
            assert got.dtype == wanted.dtype and np.array_equal(got, wanted), exponent
        (trace,) = literal.session.traces
        last = [node for node in trace.nodes if node.computes][-1]
        assert last.type.startswith(wanted.dtype.name) and not trace.notes
