"""With `background=True`, calls go on while their kernels are compiled."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import tracelab
from tracelab import policy
from tracelab.backend.kernels import building
from tracelab.backend.machine import process
from tracelab.backend.routines import dsl


def kernels(function):
    return {kernel.name: kernel for trace in function.session.traces for kernel in trace.kernels}


def moves(function):
    return [move for trace in function.session.traces for move in trace.moves]


@pytest.fixture
def gate(monkeypatch):
    """LLVM is given nothing until it is set."""
    opened, compile = threading.Event(), process.object_code
    monkeypatch.setattr(process, "object_code", lambda *a: opened.wait(60) and compile(*a))
    yield opened
    opened.set()


def test_a_call_does_not_wait_and_a_table_does(gate):
    compiled = tracelab.jit(lambda x: x * 3.25 + x, background=True, cache=False)
    changed = threading.Event()
    assert [compiled(np.ones(4)).sum() for _ in range(3)] == [17, 17, 17]
    compiled.session.subscribe(changed.set)
    assert "being compiled" in compiled.session.document()["traces"][0]["kernels"][0]["reason"]
    gate.set()
    assert compiled.session.graphs.native_ops.tolist() == [2]
    assert changed.wait(60)
    assert compiled(np.ones(4)).sum() == 17
    assert [(move.unit, move.before) for move in moves(compiled)] == [("call", 3)]


def test_a_routine_is_not_waited_for_either(gate, monkeypatch):
    monkeypatch.setattr(dsl, "_compiled", {})
    monkeypatch.setattr(dsl, "_ordered", {})
    tracelab.reset()
    compiled = tracelab.jit(lambda a, v: np.searchsorted(a, v), background=True, cache=False)
    a, v = np.arange(1000.0), np.linspace(0, 999, 10**5)
    assert (compiled(a, v) == np.searchsorted(a, v)).all() and not dsl._compiled
    gate.set()
    for task in dsl._ordered.values():
        task.finish()
    assert (compiled(a, v) == np.searchsorted(a, v)).all() and any(dsl._compiled.values())


def test_an_idle_program_gets_its_kernels_unasked():
    compiled = tracelab.jit(lambda x: x * 3.5 - x, background=True, cache=False)
    changed = threading.Event()
    compiled(np.ones(4))
    compiled.session.subscribe(changed.set)
    assert kernels(compiled)["kernel0"].native or changed.wait(60)
    assert kernels(compiled)["kernel0"].native


def test_a_stored_kernel_runs_from_the_first_call():
    def blend(x):
        return x * 3.75 - x

    tracelab.jit(blend)(np.ones(4))
    compiled = tracelab.jit(blend, background=True)
    assert compiled(np.ones(4)).sum() == 11
    assert kernels(compiled)["kernel0"].native and not moves(compiled)


def walk(x, rounds, trips):
    state = 1
    for _ in range(rounds):
        for _ in range(trips):
            state = (state * 48271) % 2147483647
            x[state % 8] += 1
    return state


@pytest.mark.parametrize(("rounds", "trips", "line"), [(10**5, 10**3, 2), (2, 5 * 10**7, 3)])
def test_a_long_loop_moves_while_it_runs(rounds, trips, line, tmp_path):
    compiled, x = tracelab.jit(walk, background=True, cache=False), np.zeros(8)
    assert compiled(x, rounds, trips) == pow(48271, 10**8, 2147483647)
    assert x.sum() == 10**8
    move = moves(compiled)[-1]
    assert (move.unit, move.line - walk.__code__.co_firstlineno) == ("trip", line)
    assert move.before > 0 and move.before + move.after == (rounds if line == 2 else move.before)
    compiled.session.save(tmp_path / "walk.tracelab")
    (trace,) = tracelab.load(tmp_path / "walk.tracelab").traces
    assert move in trace.moves
    assert any(f"after {move.before:,} trips in NumPy" in note.text for note in trace.notes)


def test_a_fault_of_the_compiler_is_raised_once_and_recorded(monkeypatch):
    monkeypatch.setattr(building, "lower", lambda *_: 1 / 0)
    compiled = tracelab.jit(lambda x: x * 4.25 + x, background=True, cache=False)
    assert compiled(np.ones(4)).sum() == 21
    with pytest.raises(tracelab.InternalError, match="ZeroDivisionError"):
        compiled.session.wait()
    assert compiled(np.ones(4)).sum() == 21
    assert "ZeroDivisionError" in kernels(compiled)["kernel0"].reason


def test_an_error_of_floating_point_is_raised_before_and_after_the_move():
    compiled = tracelab.jit(lambda x: 4.5 / x + x, background=True, cache=False)
    for _ in range(2):
        with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
            compiled(np.zeros(4))
        compiled.session.wait()
    assert kernels(compiled)["kernel0_strict"].native


def test_only_what_has_cost_time_is_compiled_beside_a_busy_program():
    assert not policy.is_worth_compiling(0.001, 10, is_first=False)
    assert policy.is_worth_compiling(0.1, 10, is_first=False)
    assert not policy.is_worth_compiling(0.1, 1000, is_first=False)


PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import tracelab
from tracelab.backend.machine import process

@tracelab.jit(background=True)
def count(x, trips):
    global done
    for done in range(1, trips + 1):
        x += 1.0

def held():
    '''Gives the compiler process, which has been stopped with a kernel of `count` to compile.'''
    process.submit("object_code", "").result()
    child = process._process.child
    child.send_signal(signal.SIGSTOP)
    count(np.zeros(4), 100)
    while process._process.job is None:
        time.sleep(0.01)
    return child

def is_sound():
    count(x := np.zeros(4), 100)
    return count.session.graphs.native_ops.sum() > 0 and (x == 100).all()
"""


def run(script, folder):
    """The output ends only when every process that the script started has ended."""
    paths = {"PYTHONPATH": str(Path(__file__).parents[2]), "TRACELAB_CACHE_DIR": str(folder)}
    command = [sys.executable, "-W", "error", "-c", PRELUDE + textwrap.dedent(script)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(command, env=os.environ | paths, timeout=120, check=False, **pipes)
    return done.stdout.split(), done.returncode


def test_ctrl_c_and_a_killed_compiler_lose_nothing(tmp_path):
    script = """
        child = held()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for action in (lambda: count(x, 10**12), count.session.wait):
            x = np.zeros(4)
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.5)
                action()
            except KeyboardInterrupt:
                print(x[0] == 0 or abs(done - x[0]) <= 1)
        child.kill()
        print(is_sound())
    """
    assert run(script, tmp_path) == (["True"] * 3, 0)


def test_a_fork_does_not_wait_and_both_sides_get_the_kernel(tmp_path):
    script = """
        held()
        if (pid := os.fork()) == 0:
            print(is_sound(), flush=True)
            os._exit(0)
        os.waitpid(pid, 0)
        print(is_sound())
    """
    assert run(script, tmp_path) == (["True"] * 2, 0)


@pytest.mark.parametrize(
    ("ending", "status"),
    [("", 0), ("child.send_signal(signal.SIGCONT); os.kill(os.getpid(), 9)", -signal.SIGKILL)],
)
def test_no_process_outlives_the_program(ending, status, tmp_path):
    began = time.monotonic()
    assert run(f"child = held(); {ending}", tmp_path) == ([], status)
    assert time.monotonic() - began < 55  # Before a stopped compiler would be given up.


def test_the_worker_is_stopped_while_it_starts_a_thread(tmp_path):
    script = """
        from tracelab import backlog
        from tracelab.backend.machine.interrupts import uninterrupted

        def work():
            started.set()
            while True:
                uninterrupted(int)

        started = threading.Event()
        for _ in range(300):
            started.clear()
            task = backlog.Task(work, 0)
            task.seconds_in_numpy = 1.0
            backlog.add(task)
            started.wait()
            backlog._hold()
            task.drop()
            backlog._release()
        print("done")
    """
    assert run(script, tmp_path) == (["done"], 0)
