"""Optimises LLVM IR and turns it into object code, with numba's code generator.

It runs in the compiler process, which loads it by its path, so it imports nothing of tracelab's.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import llvmlite.binding as llvm

_WIDE_JOIN = re.compile(r"(?m)(?:^ +\S+ = phi .*\n){16,}")
_MANY_VARIABLES, _MOST_OPERANDS = 64, 160


def answer(product: str, text: str) -> tuple[str, Any]:
    """An error's text, or the product. An exception's frames would keep LLVM's objects alive, for
    the cycle collector to free in an order that crashes.
    """
    try:
        return "", {"object_code": object_code, "assembly": assembly}[product](text)
    except Exception as error:
        return f"{type(error).__name__}: {error}", None


def object_code(text: str) -> tuple[bytes, list[str], list[str]]:
    """The image, and the names that it exports and imports."""
    module = optimise(text)
    exports, imports = [], []
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name.startswith("llvm."):
            continue
        if symbol.is_declaration:
            imports.append(symbol.name)
        elif symbol.linkage == llvm.Linkage.external:
            exports.append(symbol.name)
    return generator()._tm.emit_object(module), exports, imports


def assembly(text: str) -> str:
    return str(generator()._tm.emit_assembly(optimise(text)))


def optimise(text: str) -> llvm.ModuleRef:
    slp = not _has_wide_joins(text)
    module = _run_passes(text, slp)
    # A pair of singles fills half a register. Dividing the other half, often 0 by 0, would raise
    # the invalid flag on clean data.
    if slp and "fdiv float" in text and "fdiv <2 x float>" in str(module):
        return _run_passes(text, slp=False)
    return module


def _has_wide_joins(text: str) -> bool:
    """Whether many variables meet from many paths, as the flags of a loop over objects do.

    The SLP vectoriser tries each group of a block's phis against their operands: it takes seconds
    for 30 phis with 10 operands each, and minutes for 100.
    """
    if text.count(" alloca ") < _MANY_VARIABLES:
        return False
    module, manager = _parsed(text), llvm.create_new_module_pass_manager()
    manager.add_sroa_pass()
    _run(manager, module, generator()._pass_builder())
    return sum(phis.count("[") for phis in _WIDE_JOIN.findall(str(module))) > _MOST_OPERANDS


def _run_passes(text: str, slp: bool) -> llvm.ModuleRef:
    module = _parsed(text)
    passes = generator()._pass_builder(opt=3, loop_vectorize=True, slp_vectorize=slp)
    with _loads_not_carried():
        _run(passes.getModulePassManager(), module, passes)
    return module


def _parsed(text: str) -> llvm.ModuleRef:
    layout = generator()._data_layout
    # A context of its own, so that the module's types and constants are freed with it.
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = llvm.get_process_triple(), layout
    module.verify()
    return module


def _run(manager: Any, module: llvm.ModuleRef, passes: Any) -> None:
    try:
        manager.run(module, passes)
    finally:
        # llvmlite itself never frees it, because another base class hides this method.
        llvm.newpassmanagers.NewPassManager._dispose(manager)
        manager.detach()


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
def generator() -> Any:
    with _warnings_untouched():
        base = importlib.import_module("numba.core.codegen").JITCPUCodegen

    def customise(self: Any, options: dict[str, Any]) -> None:
        base._customize_tm_options(self, options)
        options["opt"] = 3
        if sys.platform != "win32":
            # numba's large code model spends a register on the address of each constant.
            options.update(reloc="pic", codemodel="small", jit=False)

    llvm.initialize_native_asmparser()
    return type("Generator", (base,), {"_customize_tm_options": customise})("tracelab")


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
