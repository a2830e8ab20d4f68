import os
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tracelab
from tracelab.backend.kernels import building
from tracelab.backend.machine import process
from tracelab.backend.machine.budget import Budget, TimeLimitError
from tracelab.backend.machine.interrupts import uninterrupted

pytestmark = pytest.mark.skipif(os.name != "posix", reason="elsewhere LLVM runs in place")

SMALL = "define i64 @f() { ret i64 1 }"
# Inlining doubles it at each level, so LLVM does not finish.
ENDLESS = "declare void @g0()\n" + "".join(
    f"define void @g{n + 1}() alwaysinline {{ call void @g{n}() call void @g{n}() ret void }}\n"
    for n in range(30)
)
CRASHING = "define void @f() { call void @llvm.aarch64.hint(i32 0) call void @llvm.x86.sse2.pause()"
CRASHING += " ret void } declare void @llvm.aarch64.hint(i32) declare void @llvm.x86.sse2.pause()"
PRELUDE = f"""
import os, signal, sys, time
import numpy as np
import tracelab
from tracelab.backend.machine import process
ENDLESS = {ENDLESS!r}

def is_native(salt):
    compiled = tracelab.jit(eval(f"lambda x: x * {{salt}} + x"))
    assert compiled(np.ones(9))[0] == salt + 1
    return compiled.session.graphs.native_ops.sum() == 2
"""


@pytest.fixture
def start(tmp_path):
    def start(script, **options):
        paths = {"PYTHONPATH": str(Path(__file__).parents[2]), "TRACELAB_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-W", "error", "-c", PRELUDE + textwrap.dedent(script)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, env=os.environ | paths, **pipes, **options)

    return start


@pytest.fixture
def run(start):
    return lambda script, **options: start(script, **options).communicate(timeout=300)[0].strip()


def exports(text):
    return process.submit("object_code", text).result()[1]


def in_progress(text, budget=None):
    job = process.submit("object_code", text, budget)
    while not job.done() and process._process.job is not job:
        time.sleep(0.01)
    return job


def test_a_job_can_be_left_and_asked_about_later():
    first, second = in_progress(ENDLESS), process.submit("object_code", SMALL)
    assert not first.done() and not second.done()
    first.cancel()
    assert second.result()[1] == ["f"]


def test_threads_get_their_own_answers():
    texts = [SMALL.replace("@f", f"@f{n}") for n in range(12)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(exports, texts)) == [[f"f{n}"] for n in range(12)]


def test_bad_ir_and_a_crash_each_cost_one_module():
    with pytest.raises(process.CompilerError, match="expected"):
        exports("nonsense")
    with pytest.raises(process.CompilerError, match="died"):
        exports(CRASHING)
    assert exports(SMALL) == ["f"]


def test_a_killed_process_is_replaced():
    exports(SMALL)
    child = process._process.child
    child.send_signal(signal.SIGSTOP)
    job = in_progress(SMALL)
    child.kill()
    assert job.result()[1] == ["f"]


def test_llvm_is_stopped_at_the_time_limit():
    with pytest.raises(TimeLimitError):
        process.submit("object_code", ENDLESS, Budget(0.1)).result()


@pytest.mark.parametrize("step", ["metadata", "module"])
def test_python_is_stopped_at_the_time_limit(step, monkeypatch):
    def endless(*args):
        while True:
            pass

    monkeypatch.setattr(building.Build, step, endless)
    monkeypatch.setattr(tracelab.config, "compile_time_limit", 0.1)
    compiled = tracelab.jit(lambda x: x * 3.0625 + x, cache=False)
    assert compiled(np.ones(9))[0] == compiled(np.ones(9))[0] == 4.0625
    (kernel,) = compiled.session.traces[0].kernels
    assert not kernel.native and "compile_time_limit (0.1 s)" in kernel.reason


def test_a_later_variant_that_takes_too_long_is_recorded(monkeypatch):
    compiled = tracelab.jit(lambda x: x * 5.0625 + x, cache=False)
    compiled(np.ones(9))
    monkeypatch.setattr(tracelab.config, "compile_time_limit", 0)
    assert compiled(np.ones(18)[::2])[0] == 6.0625
    (kernel,) = compiled.session.traces[0].kernels
    assert kernel.native and "some calls run in NumPy: compiling it took" in kernel.reason


def test_ctrl_c_waits_for_uninterrupted_work():
    done = []

    def work():
        time.sleep(0.02)
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.05)
        done.append(True)

    with pytest.raises(KeyboardInterrupt):
        uninterrupted(work)
    assert done


def test_ctrl_c_stops_llvm():
    job = in_progress(ENDLESS)
    child, previous = process._process.child, signal.getsignal(signal.SIGALRM)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            job.result()
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert child.poll() is not None


def test_it_ends_with_a_parent_that_is_killed(start):
    parent = start("""
        job = process.submit("object_code", ENDLESS)
        while not job.done() and process._process.job is None:
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGKILL)
    """)
    # The compiler process holds the parent's standard error, so this waits for both.
    assert parent.communicate(timeout=60)[0] == ""
    assert parent.returncode == -signal.SIGKILL


def test_it_survives_what_a_program_does_to_its_process(run, tmp_path):
    (tmp_path / "numba.py").write_text("raise SystemExit")
    script = """
        assert is_native(1)
        first = process._process.child.pid
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        os.killpg(0, signal.SIGINT)
        if os.fork() == 0:
            os._exit(is_native(2) and process._process.child.pid != first)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        print(is_native(3), process._process.child.pid == first)

        os.chdir(os.environ["TRACELAB_CACHE_DIR"])
        os.environ["PYTHONPATH"] = "."
        sys.path[:] = ["."]
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        os.kill(first, signal.SIGKILL)
        print(is_native(4), process._process is not None, "numba" in sys.modules)
    """
    assert run(script, start_new_session=True) == "1\nTrue True\nTrue True False"


def test_it_compiles_in_place_where_no_process_starts(run):
    script = """
        sys.executable = os.path.join(os.environ["TRACELAB_CACHE_DIR"], "python")
        print(is_native(1), process._process, "numba" in sys.modules)
    """
    assert run(script) == "True None True"


def test_it_starts_with_tracing_unless_the_program_has_run_before(run):
    script = "tracelab.jit(lambda: None)(); print(process._process is not None)"
    assert [run(script), run(script)] == ["True", "False"]


def test_the_first_call_survives_ctrl_c_in_each_import(run):
    script = """
        class CtrlC:
            seen = set()

            def find_spec(self, name, path, target=None):
                if name not in self.seen:
                    self.seen.add(name)
                    raise KeyboardInterrupt

        compiled = tracelab.jit(lambda x: np.exp(x).sum())
        sys.meta_path.insert(0, CtrlC())
        while True:
            try:
                print(compiled(np.zeros(9)), len(CtrlC.seen) > 50)
                break
            except KeyboardInterrupt:
                pass
        del sys.meta_path[0]
        print(compiled.session.graphs.native_ops.sum())
    """
    assert run(script) == "9.0 True\n2"


def test_a_loop_that_carries_many_flags_over_many_paths_compiles_in_time():
    names = [f"flag{n}" for n in range(60)]
    lines = ["def shuffle(a):", *(f"    {name} = bool(a[{n}])" for n, name in enumerate(names))]
    lines += ["    for i in range(len(a)):"]
    for path in range(30):
        moved = np.random.default_rng(path).permutation(names)
        lines += [
            f"        if a[i] == {path}:",
            f"            {', '.join(names)} = {', '.join(moved)}",
        ]
        lines += ["            continue"]
    exec("\n".join([*lines, f"    return {', '.join(names)}"]), space := {})
    compiled, a = tracelab.jit(space["shuffle"], cache=False), np.arange(999) % 7 * 4
    assert compiled(a) == space["shuffle"](a)
    assert any("for " in each.source for each in compiled.session.traces[0].kernels if each.native)
