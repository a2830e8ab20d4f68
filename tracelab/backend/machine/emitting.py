"""Small helpers for writing LLVM IR. Pointers are opaque."""

from __future__ import annotations

from collections.abc import Sequence

from llvmlite import ir

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
F32, F64 = ir.FloatType(), ir.DoubleType()
PTR = ir.PointerType()
VOID = ir.VoidType()
NULL = ir.Constant(PTR, None)


def i32(number: int) -> ir.Constant:
    return ir.Constant(I32, number)


def i64(number: int) -> ir.Constant:
    return ir.Constant(I64, number)


def declare(module: ir.Module, name: str, result: ir.Type, args: Sequence[ir.Type]) -> ir.Function:
    function = module.globals.get(name)
    if function is None:
        plain = [PTR if isinstance(arg, ir.PointerType) else arg for arg in args]
        function = ir.Function(module, ir.FunctionType(result, plain), name)
        function.attributes.add("nounwind")
    return function


def add_attributes(function: ir.Function, *attributes: str) -> None:
    """Add function attributes, including those that llvmlite has no name for."""
    set.update(function.attributes, attributes)


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
    """Call an external function or an intrinsic."""
    return builder.call(declare(builder.module, name, result, [arg.type for arg in args]), args)


def symbol(builder: ir.IRBuilder, name: str) -> ir.Value:
    """The address of external data."""
    module = builder.module
    variable = module.globals.get(name) or ir.GlobalVariable(module, I8, name)
    variable.type = PTR
    return variable


def stack_slot(builder: ir.IRBuilder, type: ir.Type, count: int = 1) -> ir.Value:
    """Stack memory that is reserved once per call of the function, even inside a loop."""
    entry = builder.function.entry_basic_block
    slot = ir.AllocaInstr(entry, type, i32(count) if count != 1 else None, "")
    slot.type = PTR
    entry.instructions.insert(0, slot)
    if builder.block is entry:
        builder.position_at_end(entry)
    return slot


def empty_cell(builder: ir.IRBuilder) -> ir.Value:
    """A stack slot for a pointer, which is NULL from the start of the function."""
    slot, entry = stack_slot(builder, PTR), builder.function.entry_basic_block
    prologue = ir.IRBuilder()
    prologue.position_after(slot)
    prologue.store(NULL, slot)
    if builder.block is entry:
        builder.position_at_end(entry)
    return slot


def stack_array(builder: ir.IRBuilder, type: ir.Type, items: Sequence[ir.Value]) -> ir.Value:
    slot = stack_slot(builder, type, max(len(items), 1))
    for index, item in enumerate(items):
        builder.store(item, builder.gep(slot, [i64(index)], source_etype=type))
    return slot


def byte_offset(builder: ir.IRBuilder, pointer: ir.Value, offset: int | ir.Value) -> ir.Value:
    amount = i64(offset) if isinstance(offset, int) else offset
    address = builder.gep(pointer, [amount], source_etype=I8)
    address.type = PTR
    return address


def is_null(builder: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    return builder.icmp_unsigned("==", pointer, NULL)
