"""Optimises LLVM IR and turns it into object code, with numba's code generator, and links that.

The compiler process loads it by its path, so it imports nothing of tracelab's. No other module
knows LLVM's version, or private attributes of numba's code generator and llvmlite's bindings.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import itertools
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import llvmlite.binding as llvm

_WIDE_JOIN = re.compile(r"(?m)(?:^ +\S+ = phi .*\n){16,}")
_MANY_VARIABLES, _MOST_OPERANDS = 64, 160
_ON_OBJECTS, _QUICK = "; object code", "; quick object code"  # First lines of modules.

VERSION = ".".join(map(str, llvm.llvm_version_info))
_IS_LLVM_15 = llvm.llvm_version_info < (16,)  # That of numba 0.61.
_EXTREME = re.compile(r'declare (\w+) @"llvm\.(m(?:ax|in)imum)\.(f\d+)".*')
_library_numbers = itertools.count()
_made_ahead: dict[str, tuple[bytes, list[str], list[str]]] = {}


def answer(product: str, text: str) -> tuple[str, Any]:
    """An error's text, or the product. An exception's frames would keep LLVM's objects alive, for
    the cycle collector to free in an order that crashes.
    """
    try:
        makers = {"object_code": object_code, "assembly": assembly, "trial": trial, "ahead": ahead}
        return "", makers[product](text)
    except Exception as error:
        return f"{type(error).__name__}: {error}", None


def object_code(text: str) -> tuple[bytes, list[str], list[str]]:
    """The image, and the names that it exports and imports."""
    if text in _made_ahead:
        return _made_ahead.pop(text)
    module = optimise(text)
    exports, imports = [], []
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name.startswith("llvm."):
            continue
        if symbol.is_declaration:
            imports.append(symbol.name)
        elif symbol.linkage == llvm.Linkage.external:
            exports.append(symbol.name)
    return _machine_for(text).emit_object(module), exports, imports


def ahead(texts: str) -> bool:
    """Compile modules that are about to be asked for. Null characters separate them."""
    _made_ahead.update({text: object_code(text) for text in texts.split("\0")})
    return True


def assembly(text: str) -> str:
    return str(_machine_for(text).emit_assembly(optimise(text)))


def _machine_for(text: str) -> llvm.TargetMachine:
    return (generator(0) if text.startswith(_QUICK) else generator())._tm


def trial(text: str) -> float:
    """What the module's function `trial` gives, once it is linked. It may import `Py_Version`."""
    image, exports, _ = object_code(text)
    version = ctypes.addressof(ctypes.c_ulong.in_dll(ctypes.pythonapi, "Py_Version"))
    library = link(image, exports, {"Py_Version": version})
    return float(ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(library["trial"])(8.0))


def link(image: bytes, exports: list[str], addresses: dict[str, int | None]) -> Any:
    """The linker looks in the process for the imports that have no address."""
    library = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
    for name, address in addresses.items():
        if address is not None:
            library.import_symbol(name, address)
    for name in exports:
        library.export_symbol(name)
    try:
        return library.link(_linker(), f"tracelab{next(_library_numbers)}")
    except RuntimeError as error:
        # LLVM's message names only the exports that it could not provide.
        process = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
        missing = [name for name, at in addresses.items() if not (at or hasattr(process, name))]
        cause = f"this process has no `{'`, `'.join(missing)}`" if missing else str(error).strip()
        raise RuntimeError(f"linking failed: {cause}") from None


@functools.cache
def _linker() -> llvm.LLJIT:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # JITLink keeps a module's sections together, as the small code model requires.
    return llvm.create_lljit_compiler(use_jit_link=sys.platform != "win32", suppress_errors=True)


@functools.cache
def target() -> tuple[str, frozenset[str], str]:
    """The processor's name, the features that it has, and the state of all for LLVM."""
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:
        return llvm.get_host_cpu_name(), frozenset(), ""
    return llvm.get_host_cpu_name(), frozenset(filter(features.get, features)), features.flatten()


def optimise(text: str) -> llvm.ModuleRef:
    if text.startswith(_QUICK):
        return parsed(text)
    if text.startswith(_ON_OBJECTS):
        return _tidied(text)
    slp = not _has_wide_joins(text)
    module = _run_passes(text, slp)
    # A pair of singles fills half a register. Dividing the other half, often 0 by 0, would raise
    # the invalid flag on clean data.
    if slp and "fdiv float" in text and "fdiv <2 x float>" in str(module):
        return _run_passes(text, slp=False)
    return module


def _tidied(text: str) -> llvm.ModuleRef:
    """Code on objects has nothing to vectorise or unroll, and is long."""
    module, options = parsed(text), llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    passes = llvm.create_pass_builder(generator()._tm, options)
    _run(passes.getModulePassManager(), module, passes)
    return module


def _has_wide_joins(text: str) -> bool:
    """Whether many variables meet from many paths, as the flags of a loop over objects do.

    The SLP vectoriser tries each group of a block's phis against their operands: it takes seconds
    for 30 phis with 10 operands each, and minutes for 100.
    """
    if text.count(" alloca ") < _MANY_VARIABLES:
        return False
    module = parsed(text)
    if _IS_LLVM_15:
        with llvm.create_module_pass_manager() as legacy:
            legacy.add_sroa_pass()
            legacy.run(module)
    else:
        manager = llvm.create_new_module_pass_manager()
        manager.add_sroa_pass()
        _run(manager, module, _pass_builder(slp=False))
    return sum(phis.count("[") for phis in _WIDE_JOIN.findall(str(module))) > _MOST_OPERANDS


def _run_passes(text: str, slp: bool) -> llvm.ModuleRef:
    module, passes = parsed(text), _pass_builder(slp)
    with _loads_not_carried():
        _run(passes.getModulePassManager(), module, passes)
    return module


def _pass_builder(slp: bool) -> Any:
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, slp
    return llvm.create_pass_builder(generator()._tm, options)


def parsed(text: str) -> llvm.ModuleRef:
    layout = str(generator()._tm.target_data)
    # A context of its own, so that the module's types and constants are freed with it.
    if _IS_LLVM_15:
        with_opaque_pointers = llvm.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True))
        module = llvm.parse_assembly(_for_llvm_15(text), with_opaque_pointers)
    else:
        module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = llvm.get_process_triple(), layout
    module.verify()
    return module


def _for_llvm_15(text: str) -> str:
    text = re.sub(r"\bptr\*+", "ptr", text).replace("memory(none)", "readnone")
    if not llvm.get_process_triple().startswith("x86"):
        return text

    def define(match: re.Match[str]) -> str:
        """It has no code for these on x86."""
        real, name, suffix = match.groups()
        return f"""define internal {real} @"llvm.{name}.{suffix}"({real} %a, {real} %b) {{
          %beaten = fcmp {"ugt" if name == "maximum" else "ult"} {real} %b, %a
          %is_number = fcmp ord {real} %a, %a
          %changes = and i1 %beaten, %is_number
          %result = select i1 %changes, {real} %b, {real} %a
          ret {real} %result
        }}"""

    return re.sub(r'"llvm\.(m(?:ax|in)imum)', r'"own.\1', _EXTREME.sub(define, text))


def _run(manager: Any, module: llvm.ModuleRef, passes: Any) -> None:
    try:
        manager.run(module, passes)
    finally:
        # Later versions of llvmlite never free it, because another base class hides this method.
        getattr(llvm.newpassmanagers, "NewPassManager", type(manager))._dispose(manager)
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
def generator(level: int = 3) -> Any:
    with _warnings_untouched():
        base = importlib.import_module("numba.core.codegen").JITCPUCodegen

    def customise(self: Any, options: dict[str, Any]) -> None:
        base._customize_tm_options(self, options)
        # numba's settings must not choose the processor: modules that were compiled under other
        # settings share the cache, and would pass vectors in other registers.
        name, _, features = target()
        options.update(opt=level, cpu=name, features=features)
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
