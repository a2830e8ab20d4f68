"""A pool of native threads that kernels use without the GIL. `pool.ll` has the algorithm."""

from __future__ import annotations

import ctypes
import functools
import os
import string
from pathlib import Path

from llvmlite import ir

from tracelab.backend.machine import flags, host, symbols
from tracelab.backend.machine.code import Code, shared_module
from tracelab.backend.machine.emitting import I32, I64, NULL, PTR, VOID, call, symbol
from tracelab.backend.machine.threads import MOST, allowed

CHUNK = ir.FunctionType(VOID, [PTR, I64])

_pool: Code | None = None
_forked = False


def parallel_for(
    builder: ir.IRBuilder, function: ir.Value, context: ir.Value, chunks: ir.Value
) -> None:
    """Emit `function(context, chunk)` for each chunk, of which there are fewer than 2**31.

    The floating-point flags that workers raise are added to the caller's. If the pool is busy,
    the caller runs every chunk itself.
    """
    call(builder, "pool.parallel_for", VOID, function, context, chunks, NULL)


def thread_count(builder: ir.IRBuilder) -> ir.Value:
    return builder.load(symbol(builder, "pool.size"), typ=I64)


@functools.cache
def threads() -> int:
    return 1 if host.IS_WINDOWS else allowed(_forked)


@symbols.resolves("pool")
def _resolve(name: str, use_disk_cache: bool) -> int:
    global _pool
    code = shared_module(source, "pool", use_disk_cache)
    if _pool is None:
        _variable(code, "size").value = threads()
        _pool = code
    return code.address(name)


def _variable(code: Code, name: str) -> ctypes.c_int64:
    return ctypes.c_int64.from_address(code.address(name))


def source() -> str:
    module = ir.Module()
    for name, signature in (
        ("read_status", ir.FunctionType(I32, [])),
        ("write_status", ir.FunctionType(VOID, [I32])),
        ("raise_again", ir.FunctionType(VOID, [I32])),
    ):
        function = ir.Function(module, signature, name)
        function.linkage = "internal"
        builder = ir.IRBuilder(function.append_basic_block())
        result = getattr(flags, name)(builder, *function.args)
        builder.ret_void() if result is None else builder.ret(result)
    text = Path(__file__).with_name("serial.ll" if host.IS_WINDOWS else "pool.ll").read_text()
    pause = "pause" if host.IS_X86 else "isb" if host.IS_ARM else ""
    return f"{module}\n{string.Template(text).substitute(MOST=MOST, PAUSE=pause)}"


def _before_fork() -> None:
    # Python warns of a fork in a process with threads. They start again when next needed.
    if _pool is not None:
        ctypes.CFUNCTYPE(None)(_pool.address("stop"))()


def _in_child() -> None:
    global _forked
    _forked = True
    threads.cache_clear()
    if _pool is not None:
        ctypes.CFUNCTYPE(None)(_pool.address("abandon"))()
        _variable(_pool, "size").value = threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
