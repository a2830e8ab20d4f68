"""The words of the routines' language. A pointer is an `int`. None of these runs as Python."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

ADDRESSES: dict[str, int] = {}
TEMPLATES: dict[str, tuple[str, tuple[str, ...]]] = {}
_kept: list[object] = []


class Address(int):
    """An address that differs in each process, and that code knows by its name."""

    name: str

    def __new__(cls, name: str, address: int) -> Address:
        self = super().__new__(cls, address)
        self.name = name
        ADDRESSES[name] = address
        return self


def pinned(name: str, value: object) -> Address:
    _kept.append(value)
    return Address(name, id(value))


def memory(name: str, words: int) -> Address:
    _kept.append(block := (ctypes.c_int64 * words)())
    return Address(name, ctypes.addressof(block))


class Library:
    """C functions that return this LLVM type."""

    def __init__(self, result: str) -> None:
        self.result = result

    def __getattr__(self, name: str) -> Callable[..., Any]:
        raise AttributeError(name)


api, api32, api_void, libm = Library("i64"), Library("i32"), Library("void"), Library("double")


def _primitive(name: str, result: str, *lines: str) -> Any:
    """Each line is an instruction. `{0}` is an argument, and `{p}` the line before's result."""
    TEMPLATES[name] = result, lines
    return name


def _load(name: str, kind: str, *widen: str) -> Callable[[int], int]:
    load = "inttoptr i64 {0} to ptr", f"load {kind}, ptr {{p}}"
    return _primitive(name, "i64", *load, *[f"{how} {kind} {{p}} to i64" for how in widen])  # type: ignore[no-any-return]


def _store(name: str, kind: str) -> Callable[[int, int], None]:
    narrow = f"trunc i64 {{1}} to {kind}", "inttoptr i64 {0} to ptr"
    return _primitive(name, "void", *narrow, f"store {kind} {{q}}, ptr {{p}}")  # type: ignore[no-any-return]


def _binary(name: str, instruction: str) -> Callable[[int, int], int]:
    return _primitive(name, "i64", f"{instruction} i64 {{0}}, {{1}}")  # type: ignore[no-any-return]


word, u32, u8 = _load("word", "i64"), _load("u32", "i32", "zext"), _load("u8", "i8", "zext")
i32, i16, i8 = _load("i32", "i32", "sext"), _load("i16", "i16", "sext"), _load("i8", "i8", "sext")
set_u32, set_u8 = _store("set_u32", "i32"), _store("set_u8", "i8")
_POINTER = "inttoptr i64 {0} to ptr"
set_word: Callable[[int, int], None] = _primitive(
    "set_word", "void", _POINTER, "store i64 {1}, ptr {p}"
)
real: Callable[[int], float] = _primitive("real", "double", _POINTER, "load double, ptr {p}")
set_real: Callable[[int, float], None] = _primitive(
    "set_real", "void", _POINTER, "store double {1}, ptr {p}"
)
# These take their operands as unsigned.
shift_right, divide, modulo = (
    _binary("shift_right", "lshr"),
    _binary("divide", "udiv"),
    _binary("modulo", "urem"),
)
below: Callable[[int, int], bool] = _primitive("below", "i1", "icmp ult i64 {0}, {1}")
# These round toward zero.
quotient, remainder = _binary("quotient", "sdiv"), _binary("remainder", "srem")
leading_zeros: Callable[[int], int] = _primitive(
    "leading_zeros", "i64", "call i64 @llvm.ctlz.i64(i64 {0}, i1 false)"
)
product_overflows: Callable[[int, int], bool] = _primitive(
    "product_overflows",
    "i1",
    "call {{i64, i1}} @llvm.smul.with.overflow.i64(i64 {0}, i64 {1})",
    "extractvalue {{i64, i1}} {p}, 1",
)
fused: Callable[[float, float, float], float] = _primitive(
    "fused", "double", "call double @llvm.fma.f64(double {0}, double {1}, double {2})"
)
root: Callable[[float], float] = _primitive(
    "root", "double", "call double @llvm.sqrt.f64(double {0})"
)
prefetch: Callable[[int], None] = _primitive(
    "prefetch", "void", _POINTER, "call void @llvm.prefetch.p0(ptr {p}, i32 0, i32 3, i32 1)"
)
from_bits: Callable[[int], float] = _primitive("from_bits", "double", "bitcast i64 {0} to double")
likely: Callable[[object], bool] = _primitive(
    "likely", "i1", "call i1 @llvm.expect.i1(i1 {0}, i1 true)"
)
unlikely: Callable[[object], bool] = _primitive(
    "unlikely", "i1", "call i1 @llvm.expect.i1(i1 {0}, i1 false)"
)
# The address of so many words on the machine stack, and a call through a pointer.
scratch: Callable[[int], int] = _primitive("scratch", "i64")
indirect: Callable[..., int] = _primitive("indirect", "i64")
