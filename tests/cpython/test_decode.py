"""Decoding and control flow, checked on a good part of the standard library."""

import dis
import functools
import gc
import operator
import subprocess
import sys
import sysconfig
import types
import weakref
from pathlib import Path

import pytest

from tracelab.cpython import instructions as ins
from tracelab.cpython.decode import decode
from tracelab.cpython.flow import falls_through, jump_target, successors
from tracelab.cpython.translate import KNOWN_OPCODES

MODULES = [
    *("argparse", "dataclasses", "enum", "typing", "traceback", "tarfile", "_pydecimal"),
    *("contextlib", "difflib", "asyncio/base_events", "asyncio/tasks", "re/_parser", "heapq"),
]

# Items pushed minus items popped, when the instruction does not jump.
EFFECTS = {
    **dict.fromkeys((ins.Push, ins.Copy, ins.LoadLocal, ins.TakeLocal, ins.LoadCell), 1),
    **dict.fromkeys((ins.LoadName, ins.LoadNamespace, ins.ForIter, ins.EnterHandler), 1),
    **dict.fromkeys((ins.EnterWith, ins.ExitWithError, ins.MatchKind, ins.MatchKeys), 1),
    **dict.fromkeys((ins.ImportFrom, ins.StartGenerator), 1),
    **dict.fromkeys((ins.Swap, ins.DeleteLocal, ins.MakeCell, ins.DeleteCell, ins.DeleteName), 0),
    **dict.fromkeys((ins.LoadFromMapping, ins.SetupAnnotations, ins.LoadAttr, ins.Jump), 0),
    **dict.fromkeys((ins.LoadSpecial, ins.Yield, ins.Send, ins.MatchException), 0),
    ins.ConvertStopIteration: 0,
    **dict.fromkeys((ins.Pop, ins.StoreLocal, ins.StoreCell, ins.StoreName, ins.DeleteAttr), -1),
    **dict.fromkeys((ins.Contains, ins.Branch, ins.SetFunctionPart, ins.Return, ins.Reraise), -1),
    **dict.fromkeys((ins.LeaveHandler, ins.ImportName), -1),
    **dict.fromkeys((ins.StoreAttr, ins.LoadSuperAttr, ins.DeleteItem, ins.MatchClass), -2),
    ins.StoreItem: -3,
    ins.Apply: lambda op: 1 - op.count,
    ins.Format: lambda op: -op.has_spec,
    ins.Build: lambda op: 1 - op.count * (2 if op.kind is dict else 1),
    ins.BuildKeyedDict: lambda op: -op.count,
    ins.Accumulate: lambda op: -2 if op.how == "setitem" else -1,
    ins.Unpack: lambda op: op.before - 1 + (0 if op.after is None else op.after + 1),
    ins.Call: lambda op: -1 - op.count - (op.keywords is None),
    ins.CallUnpacked: lambda op: -2 - op.has_keywords,
    ins.MakeFunction: lambda op: -len(op.parts),
    ins.Raise: lambda op: -op.count,
}


def nested(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested(constant)


@functools.cache
def codes_of(module):
    path = Path(sysconfig.get_path("stdlib"), f"{module}.py")
    return list(nested(compile(path.read_bytes(), str(path), "exec")))


def neutral_effect(instruction):
    effects = [(EFFECTS[type(op)], op) for op in instruction.ops + instruction.then]
    return sum(effect(op) if callable(effect) else effect for effect, op in effects)


def real_effect(real):
    if real.opname in ("PRECALL", "CALL"):
        return 0 if real.opname == "PRECALL" else -1 - real.arg
    if real.opname == "RETURN_GENERATOR":
        return 1  # `dis` leaves out the value that the first resumption pushes, before 3.13.
    return dis.stack_effect(real.opcode, real.arg, jump=False)


def check_stack(code):
    program = decode(code)
    listed = list(dis.get_instructions(code))
    assert [(i.offset, i.opname) for i in program.instructions] == [
        (i.offset, i.opname) for i in listed
    ]
    for raw, real in zip(program.raw, listed, strict=True):
        assert (raw.arg, raw.position) == (real.arg or 0, tuple(real.positions))
        if raw.target is not None:
            assert raw.argrepr == f"to {real.argval}"
        elif real.opcode not in dis.hasconst:
            assert raw.argrepr.rstrip("'") in real.argrepr or real.opname.endswith("_OP")
    depths, pending = {0: 0}, [0]
    while pending:
        each = program.instructions[pending.pop()]
        depth, last = depths[each.index], each.ops[-1] if each.ops else None
        effect = real_effect(listed[each.index])
        if isinstance(last, ins.Return):
            assert depth + neutral_effect(each) == 0
        elif not isinstance(last, ins.Untraced):
            assert neutral_effect(each) == effect, each
        edges = [(each.index + 1, depth + effect)] if falls_through(each) else []
        if (target := jump_target(each)) is not None:
            stays = isinstance(last, ins.Jump) or getattr(last, "keep", False)
            edges.append((target, depth if stays else depth - 1))
        if handler := each.handler:
            edges.append((handler.target, handler.depth + handler.push_lasti + 1))
        for target, after in edges:
            if target not in depths:
                pending.append(target)
            assert 0 <= depths.setdefault(target, after) == after, (code, each)
    return depths


def check_order(code, reachable):
    program = decode(code)
    rank, loops = program.flow.rank, program.flow.loops
    assert sorted(rank) == list(range(len(rank)))
    for index in reachable:
        for target in successors(program.instructions[index]):
            assert rank[target] > rank[index] or index in loops[target].body, (code, index)
    for header, loop in loops.items():
        assert sorted(rank[i] for i in loop.body) == list(range(rank[header], loop.last_rank + 1))


def test_every_opcode_has_a_meaning():
    real = {n for n, number in dis.opmap.items() if number < 256 and "INSTRUMENTED" not in n}
    assert real <= KNOWN_OPCODES


@pytest.mark.parametrize("module", MODULES)
def test_stack_effects_and_order_hold_in_the_standard_library(module):
    assert codes_of(module)
    for code in codes_of(module):
        check_order(code, check_stack(code))


def function(source):
    namespace = {}
    exec(source, namespace)
    return namespace["f"]


@pytest.mark.parametrize(
    ("symbol", "meaning"),
    [
        *(("+", operator.add), ("&", operator.and_), ("//", operator.floordiv)),
        *(("@", operator.matmul), ("**", operator.pow), ("^=", operator.ixor)),
        *(("/=", operator.itruediv), ("<", operator.lt), ("!=", operator.ne)),
        *((">=", operator.ge), ("is not", operator.is_not)),
    ],
)
def test_operators(symbol, meaning):
    program = decode(function(f"def f(a, b): a {symbol} b").__code__)
    assert ins.Apply(meaning, 2) in [op for each in program.instructions for op in each.ops]


@pytest.mark.parametrize("test", ["a", "a < b < 9", "a and not b", "a or b", "g(a)", "(c := a)"])
def test_a_while_with_continue_is_one_loop(test):
    source = f"def f(a, b):\n while {test}:\n  a -= 1\n  if a % 2:\n   continue\n  b += 1"
    (loop,) = decode(function(source).__code__).flow.loops.values()
    assert loop.stores - {"c"} == {"a", "b"}


def test_a_long_for_loop_is_headed_by_its_for_iter():
    code = function("def f(a):\n for i in a:\n" + "  a = a + i\n" * 8000).__code__
    program = decode(code)
    (header,) = program.flow.loops
    assert program.instructions[header].opname == "FOR_ITER"
    assert program.flow.live(header + 1) == {"a"}


def test_liveness_follows_exception_edges():
    def f(a, b, unused):
        try:
            b = a()
        except ValueError:
            return b

    assert decode(f.__code__).flow.live(0) == {"a", "b"}


def test_frame_readers_keep_slots_alive():
    class Child:
        def method(self, unused):
            return super().method()

    assert decode(Child.method.__code__).flow.live(0) == {"self", "__class__"}
    assert decode((lambda a, b: locals()).__code__).flow.live(0) == {"a", "b"}


def test_a_constant_without_a_repr():
    code = function(f"def f(): return 0x{'f' * 5000}").__code__
    assert "<int>" in [each.argrepr for each in decode(code).instructions]


def test_programs_are_cached_by_identity_and_die_with_their_code():
    first, second = (function("def f(): pass").__code__ for _ in range(2))
    assert decode(first) is decode(first) is not decode(second)
    program = weakref.ref(decode(first))
    del first
    gc.collect()
    assert program() is None


def test_an_unknown_version_imports_and_is_unsupported():
    script = (
        "import importlib, sys, tracelab.cpython.resume\n"
        "sys.version_info = (3, 99, 0, 'final', 0)\n"
        "for name in [n for n in sys.modules if n.startswith('tracelab.cpython.')]:\n"
        "    del sys.modules[name]\n"
        "import tracelab.cpython.resume, tracelab.cpython.binding\n"
        "print(importlib.import_module('tracelab.cpython.decode').SUPPORTED)"
    )
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=root)
    assert done.stdout == "False\n", done.stderr
