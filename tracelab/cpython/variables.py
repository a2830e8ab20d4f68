"""Which variables may be bound at an instruction, and which function made a closure's cell."""

from __future__ import annotations

import inspect
from types import CodeType, FunctionType, MappingProxyType
from typing import Any

from tracelab.cpython import instructions as ins
from tracelab.cpython.flow import successors
from tracelab.cpython.program import Program

_STARRED = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_BINDS = (ins.StoreLocal, ins.StoreCell)
_UNBINDS = (ins.DeleteLocal, ins.DeleteCell, ins.TakeLocal)
_NESTED = ".<locals>."
_MOST_WRAPPERS = 8


def parameters(code: CodeType) -> tuple[str, ...]:
    count = code.co_argcount + code.co_kwonlyargcount + (code.co_flags & _STARRED).bit_count()
    return code.co_varnames[:count]


def may_be_bound(code: CodeType, program: Program, index: int) -> frozenset[str]:
    """The variables that hold a value before an instruction, on some path to it."""
    if "bound" not in program.generated:
        program.generated["bound"] = _may_be_bound(code, program)
    bound: frozenset[str] = program.generated["bound"].get(index, frozenset())
    return bound


def may_be_dropped(code: CodeType, program: Program, index: int) -> frozenset[str]:
    """Those that nothing reads again, which the compiler lets go of."""
    return may_be_bound(code, program, index) - program.flow.live(index)


def changed_by_handlers(program: Program, index: int) -> frozenset[str]:
    """The locals that may be set while an exception from an instruction leaves the frame."""
    handler = program.instructions[index].handler
    pending, seen, names = [(handler.target, 0)] if handler else [], set(), set()
    while pending:
        at, depth = pending.pop()
        if at in seen or at >= len(program.instructions):
            continue
        seen.add(at)
        instruction = program.instructions[at]
        targets = successors(instruction)
        for op in instruction.ops:
            if isinstance(op, ins.StoreLocal | ins.DeleteLocal):
                names.add(op.name)
            depth += isinstance(op, ins.EnterHandler) - isinstance(op, ins.LeaveHandler)
            if isinstance(op, ins.LeaveHandler) and depth <= 0:  # It was caught, or goes outward.
                targets = [instruction.handler.target] if instruction.handler else []
        pending += [(target, depth) for target in targets]
    return frozenset(names)


def _may_be_bound(code: CodeType, program: Program) -> dict[int, frozenset[str]]:
    # Another frame can fill a cell at any time.
    before = {0: frozenset((*parameters(code), *code.co_cellvars, *program.free))}
    pending = [0]
    while pending:
        instruction = program.instructions[pending.pop()]
        bound = start = before[instruction.index]
        for op in instruction.ops:
            if isinstance(op, _BINDS) and op.name not in bound:
                bound |= {op.name}
            elif isinstance(op, _UNBINDS):
                bound -= {op.name}
        for target in successors(instruction):
            is_handler = instruction.handler and target == instruction.handler.target
            reaching = bound | start if is_handler else bound
            known = before.get(target)
            if target < len(program.instructions) and (known is None or not reaching <= known):
                before[target] = reaching if known is None else known | reaching
                pending.append(target)
    return before


def maker_of(name: str, code: CodeType, globals: dict[str, Any]) -> str:
    """The function that made the cell of a free variable, or the candidates joined by "or".

    A cell does not say. It need not be the function directly around the closure, so the code of
    the outermost one is searched where the globals still hold it.
    """
    parts = code.co_qualname.split(_NESTED)[:-1]
    around = [_NESTED.join(parts[:count]) for count in range(len(parts), 0, -1)]
    if len(around) > 1 and (outermost := _global_code(around[-1], globals)):
        for outer in _enclosing(outermost, code):
            if name in outer.co_cellvars:
                return outer.co_qualname
    return " or ".join(around) or code.co_qualname.rpartition(".")[0]


def _global_code(qualname: str, globals: dict[str, Any]) -> CodeType | None:
    holder: Any = globals
    for part in qualname.split("."):
        namespace = vars(holder) if type(holder) is type else holder
        holder = namespace.get(part) if type(namespace) in (dict, MappingProxyType) else None
    for _ in range(_MOST_WRAPPERS):
        if type(holder) is FunctionType and holder.__code__.co_qualname == qualname:
            return holder.__code__
        is_method = type(holder) is staticmethod or type(holder) is classmethod
        holder = holder.__func__ if is_method else inspect.getattr_static(holder, "__wrapped__", 0)
    return None


def _enclosing(outer: CodeType, code: CodeType) -> list[CodeType]:
    """The code objects around `code`, from the innermost to `outer`; none if it is elsewhere."""
    for inner in outer.co_consts:
        if type(inner) is CodeType:
            # Not by identity: resume code stands for the code that it was copied from.
            if (inner.co_qualname, inner.co_firstlineno) == (code.co_qualname, code.co_firstlineno):
                return [outer]
            if around := _enclosing(inner, code):
                return [*around, outer]
    return []
