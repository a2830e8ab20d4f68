"""Loaded machine code, found by key in memory, in an imported package or on disk, or compiled."""

from __future__ import annotations

import ctypes
import hashlib
import marshal
import os
import sys
import threading
import time
import weakref
import zlib
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeAlias

from llvmlite import ir

from tracelab import disk
from tracelab.assumptions import assumption, expect
from tracelab.backend.machine import compiler, host, process, symbols
from tracelab.backend.machine.budget import Budget
from tracelab.backend.machine.interrupts import uninterrupted
from tracelab.errors import PackageError
from tracelab.timeline.activity import compiling

Source: TypeAlias = ir.Module | str

# Held for all compiling. Neither the linker nor the table of expressions is thread-safe, and a
# child must not inherit either half changed.
lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )

_loaded: dict[str, Code] = {}
_alive: weakref.WeakSet[Code] = weakref.WeakSet()
_shared: dict[str, Code] = {}
_imported: dict[str, bytes] = {}
_linking: list[Code] = []

_MOST_LOADED = 64  # Modules that are kept for reuse. Others last as long as their kernels.
_METH_FASTCALL = 0x80
# It has each kind of reference that a kernel has: to constants, variables and other libraries.
_TRIAL = """
@Py_Version = external global i16
@own = global double 0.125
declare double @log2(double)

define double @trial(double %x) {
  %version = load i16, ptr @Py_Version
  %whole = uitofp i16 %version to double
  %eighth = load double, ptr @own
  %three = call double @log2(double %x)
  %three_eighths = fmul double %three, %eighth
  %first = fadd double %three_eighths, 2.875
  %result = fadd double %first, %whole
  ret double %result
}
"""


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.POINTER(_MethodDef), ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


class Code:
    """One linked module. Its addresses are valid for as long as it is alive."""

    def __init__(
        self,
        key: str,
        entry: bytes,
        cached: bool,
        use_disk_cache: bool,
        own: Mapping[str, int] | None = None,
    ) -> None:
        self.key = key
        self.entry = entry
        self.cached = cached
        self.seconds = 0.0
        self.needs: set[Code] = set()

        image, exports, imports, _ = self._unpacked()
        depth = len(_linking)
        try:
            _linking.append(self)
            addresses = {
                name: (own or {}).get(name) or symbols.resolve(name, use_disk_cache)
                for name in imports
            }
        finally:
            del _linking[depth:]
        self._library = uninterrupted(lambda: compiler.link(image, exports, addresses))

    def address(self, name: str) -> int:
        return int(self._library[name])

    def builtin(self, name: str) -> Callable[..., Any]:
        """A function of type `capi.FASTCALL` as a Python callable, which keeps the code alive."""
        definition = _MethodDef(name.encode(), self.address(name), _METH_FASTCALL, None)
        # The definition must outlast the builtin, whose deallocator drops `self` last.
        function: Callable[..., Any] = _new_builtin(definition, (self, definition), None)
        return function

    def assembly(self) -> str:
        return str(process.submit("assembly", self._unpacked()[-1]).result())

    def _unpacked(self) -> tuple[bytes, list[str], list[str], str]:
        image, exports, imports, text = marshal.loads(zlib.decompress(self.entry))
        return image, exports, imports, text


def compile_module(
    source: Source | Callable[[], Source],
    key: str,
    use_disk_cache: bool = True,
    budget: Budget | None = None,
    addresses: Mapping[str, int] | None = None,
) -> Code:
    """The code for `key`, which must determine the module. `source` is only built on a miss.

    A module whose size does not depend on the user's program needs no `budget`.
    One with `addresses` for some of its symbols is linked anew, and is not shared.
    """
    disk_key = f"{host.fingerprint()} {key}"
    with lock:
        code = _loaded.get(key)
        if code is not None:
            if use_disk_cache:
                _ensure_stored(code)
            return code
        start = time.perf_counter()
        entry = _imported.get(key) or (disk.read(disk_key) if use_disk_cache else None)
        cached = entry is not None
        if entry is None:
            with compiling("compiling a kernel"):
                entry = _compile(source, budget or Budget())
        code = Code(key, entry, cached, use_disk_cache, addresses)
        if addresses is None:
            _alive.add(code)
            _loaded[key] = code
        if len(_loaded) > _MOST_LOADED:
            del _loaded[next(iter(_loaded))]
        if use_disk_cache and not cached:
            disk.write(disk_key, entry)
        code.seconds = time.perf_counter() - start
        return code


@assumption("llvm", "nothing new is compiled", depends_on=host.fingerprint, essential=True)
def ASSUMED_TOOLCHAIN() -> None:
    """numba's code generator, and llvmlite's linker, which its makers call experimental.

    The compiler process links and runs the module, so that a crash would cost only that process.
    """
    result = process.submit("trial", _TRIAL).result()
    expect(result == 3.25 + (sys.hexversion & 0xFFFF), "a trial module gives a wrong result")


def _compile(source: Source | Callable[[], Source], budget: Budget) -> bytes:
    process.start()
    text = budget.spend(lambda: str(source() if callable(source) else source))
    if reason := ASSUMED_TOOLCHAIN.failure():
        raise process.CompilerError(reason)
    return zlib.compress(marshal.dumps((*process.object_code(text, budget), text)), 1)


def is_stored(key: str, use_disk_cache: bool) -> bool:
    """Whether the code for `key` can be had without LLVM."""
    is_in_memory = key in _loaded or key in _shared or key in _imported
    return is_in_memory or (use_disk_cache and disk.touch(f"{host.fingerprint()} {key}"))


def expect_module(shared: Mapping[str, Callable[[], str]], use_disk_cache: bool) -> None:
    """A module is about to be built. Unless a package may hold its code, it will need LLVM.

    While it is being built, LLVM can compile the `shared` modules that it is likely to link to.
    """
    if not _imported:
        missing = [build() for key, build in shared.items() if not is_stored(key, use_disk_cache)]
        process.foresee(missing)


def shared_module(build: Callable[[], Source], key: str, use_disk_cache: bool) -> Code:
    """For resolvers: a module that others link to. It is loaded once, and stays."""
    with lock:
        if key not in _shared:
            _shared[key] = compile_module(build, key, use_disk_cache)
        elif use_disk_cache:
            _ensure_stored(_shared[key])
        if _linking:
            _linking[-1].needs.add(_shared[key])
        return _shared[key]


def forget_code() -> None:
    """Empty the in-process cache. Code that is in use stays valid."""
    with lock:
        _loaded.clear()
        _imported.clear()


def export_code(keys: Collection[str]) -> bytes:
    """The object code of loaded modules and of all that they link to, for `import_code`."""
    entries = {}
    with lock:
        alive = {code.key: code for code in _alive}
        pending = [alive[key] for key in keys if key in alive]
        if len(pending) < len(keys):
            entries.update(_imported)  # What has not been linked yet does not know what it needs.
    while pending:
        code = pending.pop()
        entries[code.key] = code.entry
        pending += code.needs
    data = marshal.dumps((host.fingerprint(), entries))
    return hashlib.sha256(data).digest() + data


def import_code(package: bytes) -> None:
    checksum, data = package[:32], package[32:]
    if hashlib.sha256(data).digest() != checksum:
        raise PackageError("the package's machine code is damaged")
    fingerprint, entries = marshal.loads(data)
    if fingerprint != host.fingerprint():
        raise PackageError("the package was compiled for another processor or other versions")
    with lock:
        _imported.update(entries)


def _ensure_stored(code: Code) -> None:
    """The cache may have been cleared, moved or switched off when the code was compiled."""
    for module in (code, *code.needs):
        disk_key = f"{host.fingerprint()} {module.key}"
        if not disk.touch(disk_key):
            disk.write(disk_key, module.entry)
