"""Optimises LLVM IR and turns it into object code, with numba's code generator."""

from __future__ import annotations

import contextlib
import functools
import importlib
import signal
import threading
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from tracelab.backend.machine import host


class ObjectCode(NamedTuple):
    image: bytes
    exports: list[str]
    imports: list[str]


def object_code(text: str) -> ObjectCode:
    module = optimise(text)
    exports, imports = [], []
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name.startswith("llvm."):
            continue
        if symbol.is_declaration:
            imports.append(symbol.name)
        elif symbol.linkage == llvm.Linkage.external:
            exports.append(symbol.name)
    return ObjectCode(_generator()._tm.emit_object(module), exports, imports)


def assembly(text: str) -> str:
    return str(_generator()._tm.emit_assembly(optimise(text)))


def optimise(text: str) -> llvm.ModuleRef:
    module = _run_passes(text, slp=True)
    # A pair of singles fills half a register. Dividing the other half, often 0 by 0, would raise
    # the invalid flag on clean data.
    if "fdiv float" in text and "fdiv <2 x float>" in str(module):
        return _run_passes(text, slp=False)
    return module


def _run_passes(text: str, slp: bool) -> llvm.ModuleRef:
    generator = _generator()
    # A context of its own, so that the module's types and constants are freed with it.
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple = host.TRIPLE
    module.data_layout = generator._data_layout
    module.verify()
    passes = generator._pass_builder(opt=3, loop_vectorize=True, slp_vectorize=slp)
    manager = passes.getModulePassManager()
    try:
        with _loads_not_carried():
            manager.run(module, passes)
    finally:
        # llvmlite itself never frees it, because another base class hides this method.
        llvm.newpassmanagers.NewPassManager._dispose(manager)
        manager.detach()
    return module


@contextlib.contextmanager
def _loads_not_carried() -> Iterator[None]:
    """LLVM would keep a stencil's `a[i + 1]` for the next trip. In vectors that takes shuffles,
    which cost more than the load. The option is global, and numba's users keep its default.
    """
    llvm.set_option("tracelab", "-enable-load-in-loop-pre=false")
    try:
        yield
    finally:
        llvm.set_option("tracelab", "-enable-load-in-loop-pre=true")


@functools.cache
def _generator() -> Any:
    with _interrupts_deferred(), _warnings_untouched():
        base = importlib.import_module("numba.core.codegen").JITCPUCodegen

    def customise(self: Any, options: dict[str, Any]) -> None:
        base._customize_tm_options(self, options)
        options["opt"] = 3
        if not host.IS_WINDOWS:
            # numba's large code model spends a register on the address of each constant.
            options.update(reloc="pic", codemodel="small", jit=False)

    llvm.initialize_native_asmparser()
    generator = type("Generator", (base,), {"_customize_tm_options": customise})
    return generator("tracelab")


@contextlib.contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """An import that Ctrl-C cuts short leaves numba unusable for the rest of the process."""
    previous = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield
        return
    arrived: list[Any] = []
    signal.signal(signal.SIGINT, lambda *details: arrived.append(details))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
        if arrived:
            previous(*arrived[0])


@contextlib.contextmanager
def _warnings_untouched() -> Iterator[None]:
    """Like `catch_warnings`, but warnings that were shown once stay shown.

    Any change to the filters, even one that is undone, makes Python forget what it has shown.
    So the hooks that announce a change are silenced for the duration.
    """
    names = ("_filters_mutated", "_filters_mutated_lock_held")
    hooks = {name: getattr(warnings, name) for name in names if hasattr(warnings, name)}
    try:
        vars(warnings).update(dict.fromkeys(hooks, lambda: None))
        with warnings.catch_warnings():
            yield
    finally:
        vars(warnings).update(hooks)
