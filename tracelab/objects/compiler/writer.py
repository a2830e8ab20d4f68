"""Writes one LLVM function as text. Every pointer is an `i64`."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from tracelab.objects.routines.dsl import ROUTINES, Routine, address_text, c_declaration
from tracelab.objects.routines.primitives import ADDRESSES

Operand = str | int
RESULT = "{i64, i64}"  # A mixed value. The tag 0 says that an exception is set.
METADATA = '!0 = !{!"branch_weights", i32 2000, i32 1}'


class Phi:
    def __init__(self, name: str, kind: str) -> None:
        self.name, self.kind = name, kind
        self.sources: list[tuple[Operand, Block]] = []

    def __str__(self) -> str:
        sources = ", ".join(f"[{value}, %{block.label}]" for value, block in self.sources)
        return f"{self.name} = phi {self.kind} {sources}"


class Block:
    def __init__(self, label: str) -> None:
        self.label = label
        self.lines: list[str | Phi] = []


class Writer:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        self.blocks: list[Block] = []
        self.entry = self.at = self.block()
        self.routines: dict[str, Routine] = {}
        self.declarations: set[str] = set()
        # Addresses are given to the linker by name, so the text is the same in each process.
        self.addresses: dict[str, int] = {}
        self.kept: list[object] = []
        self._names = {address: f"address.{name}" for name, address in ADDRESSES.items()}

    def block(self) -> Block:
        self.blocks.append(Block(f"b{next(self._numbers)}"))
        return self.blocks[-1]

    def name(self) -> str:
        return f"%v{next(self._numbers)}"

    def op(self, text: str) -> str:
        name = f"%v{next(self._numbers)}"
        self.at.lines.append(f"{name} = {text}")
        return name

    def do(self, text: str) -> None:
        self.at.lines.append(text)

    def phi(self, block: Block, kind: str) -> Phi:
        block.lines.insert(0, phi := Phi(self.name(), kind))
        return phi

    def jump(self, block: Block) -> None:
        self.do(f"br label %{block.label}")

    def branch(self, condition: str, yes: Block, no: Block, *, is_likely: bool = False) -> None:
        weights = ", !prof !0" * is_likely
        self.do(f"br i1 {condition}, label %{yes.label}, label %{no.label}{weights}")

    def leave(self, tag: Operand, bits: Operand = 0) -> None:
        half = self.op(f"insertvalue {RESULT} undef, i64 {tag}, 0")
        self.do(f"ret {RESULT} {self.op(f'insertvalue {RESULT} {half}, i64 {bits}, 1')}")

    def symbol(self, name: str) -> str:
        self.declarations.add(f"@{name} = external global i8")
        return address_text(name)

    def address(self, address: int) -> str:
        # One name for each address, since LLVM takes two names for two places.
        if address not in self._names:
            self._names[address] = name = f"constant.{len(self.addresses)}"
            self.addresses[name] = address
        return self.symbol(self._names[address])

    def constant(self, value: object) -> str:
        self.kept.append(value)
        return self.address(id(value))

    def scratch(self, words: int) -> str:
        slot = self.name()
        self.entry.lines.insert(0, f"{slot} = alloca [{words} x i64], align 16")
        return self.op(f"ptrtoint ptr {slot} to i64")

    def add(self, a: Operand, b: Operand) -> str:
        return self.op(f"add i64 {a}, {b}") if b else str(a)

    def item(self, start: str, index: Operand) -> str:
        """The address of a word in an array."""
        return self.add(start, self.op(f"shl i64 {index}, 3"))

    def compare(self, how: str, a: Operand, b: Operand, kind: str = "i64") -> str:
        return self.op(f"icmp {how} {kind} {a}, {b}")

    def both(self, a: str, b: str) -> str:
        return self.op(f"and i1 {a}, {b}")

    def negate(self, condition: str) -> str:
        return self.op(f"xor i1 {condition}, true")

    def select(self, condition: str, yes: Operand, no: Operand, kind: str = "i64") -> str:
        return self.op(f"select i1 {condition}, {kind} {yes}, {kind} {no}")

    def pointer(self, address: Operand, offset: int = 0) -> str:
        return self.op(f"inttoptr i64 {self.add(address, offset)} to ptr")

    def load(self, address: Operand, offset: int = 0, kind: str = "i64") -> str:
        return self.op(f"load {kind}, ptr {self.pointer(address, offset)}")

    def store(self, address: Operand, offset: int, value: Operand) -> None:
        self.do(f"store i64 {value}, ptr {self.pointer(address, offset)}")

    def call(self, function: Callable[..., Any], *arguments: Operand) -> str:
        callee = self.routines[function.__name__] = ROUTINES[function.__name__]
        given = ", ".join(f"{k} {a}" for k, a in zip(callee.parameters, arguments, strict=True))
        return self._call(callee.result, f"@{callee.name}({given})")

    def api(self, name: str, *arguments: Operand, result: str = "i64", kind: str = "i64") -> str:
        """A function of CPython or the C library. An `i32` result is widened."""
        self.declarations.add(c_declaration(result, name, [kind] * len(arguments)))
        value = self._call(result, f"@{name}({', '.join(f'{kind} {a}' for a in arguments)})")
        return self.op(f"sext i32 {value} to i64") if result == "i32" else value

    def intrinsic(self, name: str, result: str, kind: str, *arguments: Operand) -> str:
        kinds = ", ".join([kind] * len(arguments))
        self.declarations.add(f"declare {result} @llvm.{name}({kinds})")
        return self._call(result, f"@llvm.{name}({', '.join(f'{kind} {a}' for a in arguments)})")

    def _call(self, result: str, text: str) -> str:
        if result == "void":
            self.do(f"call void {text}")
            return ""
        return self.op(f"call {result} {text}")

    def body(self) -> str:
        return "\n".join(
            [str(line) for block in self.blocks for line in (f"{block.label}:", *block.lines)]
        )
