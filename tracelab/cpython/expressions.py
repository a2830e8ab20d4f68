"""What lies on the stack before an instruction, as far as it is names, items and attributes.

A frame's stack is gone once an exception has left it, so what it held is worked out from the code.
"""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

from tracelab.cpython import instructions as ins
from tracelab.cpython.flow import falls_through, jump_target
from tracelab.cpython.instructions import NULL, Instruction, Op
from tracelab.cpython.program import Program


class Variable(NamedTuple):
    name: str
    is_global: bool


class Constant(NamedTuple):
    value: Any


class Attribute(NamedTuple):
    owner: Expression
    name: str


class Item(NamedTuple):
    container: Expression
    key: Expression


Expression = Variable | Constant | Attribute | Item | None  # None: anything else.
# The top of the stack. What lies below it is unknown.
_Stack = list[Expression]

_NULL = Constant(NULL)
_LOOKUP_METHODS = frozenset(("pop", "remove", "__getitem__", "__delitem__", "move_to_end"))


def lookup_at(program: Program, index: int) -> Item | None:
    """The container and key of an instruction that reads, writes or removes an item."""
    instruction = program.instructions[index]
    stack = _stack_before(program, index)
    for op in instruction.ops[:-1]:
        _apply(op, stack)
    match instruction.ops[-1:]:
        case [ins.Apply(operator.getitem) | ins.StoreItem() | ins.DeleteItem()]:
            return Item(*_pop(stack, 2))
        case [ins.Call(count=1, keywords=())]:
            *slots, key = _pop(stack, 3)
            for callee in slots:
                if type(callee) is Attribute and callee.name in _LOOKUP_METHODS:
                    return Item(callee.owner, key)
    return None


def callee_at(program: Program, index: int) -> Expression:
    """What an instruction calls, if it is a call."""
    stack = _stack_before(program, index)
    for op in program.instructions[index].ops:
        if isinstance(op, ins.Call):
            slots = _pop(stack, op.count + 2 + (op.keywords is None))[:2]
            return next((slot for slot in slots if slot is not _NULL), None)
        _apply(op, stack)
    return None


def subject_at(program: Program, index: int) -> tuple[str, str]:
    """What an instruction does (item, attribute, call or loop), and the name of what to.

    That of a call is the object whose method it is, or else its first argument.
    """
    instruction, stack = program.instructions[index], _stack_before(program, index)
    for op in instruction.ops:
        match op:
            case ins.ForIter():
                return "loop", _name_of(loops_around(program, index + 1)[-1][1])
            case ins.Apply(operator.getitem) | ins.StoreItem() | ins.DeleteItem():
                return "item", _name_of(_pop(stack, 2)[0])
            case ins.LoadAttr():
                return "attribute", _name_of(_pop(stack, 1)[0])
            case ins.Call(count, keywords):
                first, second, *arguments = _pop(stack, count + 2 + (keywords is None))
                callee = second if first is _NULL else first
                owner = callee.owner if type(callee) is Attribute else None
                # A global before the dot may be a module.
                is_global = type(owner) is Variable and owner.is_global
                is_method = owner is not None and not (is_global and arguments)
                return "call", _name_of(owner if is_method else next(iter(arguments), None))
        _apply(op, stack)
    return "", ""


def _name_of(expression: Expression) -> str:
    """It holds names only, and none of the user's values."""
    match expression:
        case Variable(name):
            return name if name.isidentifier() else ""
        case Attribute(owner, name) if before := _name_of(owner):
            return f"{before}.{name}"
        case Item(container, key) if before := _name_of(container):
            return f"{before}[{_name_of(key) or '…'}]"
    return ""


def loops_around(program: Program, index: int) -> list[tuple[list[str], Expression]]:
    """The variables and the iterable of each `for` loop around an instruction, outermost first."""
    found = []
    for header in program.instructions[:index]:
        match header.ops:
            case [ins.ForIter(end)] if index < end:
                start = header.index - 1
                while start > 0 and not program.instructions[start].ops:
                    start -= 1
                is_direct = program.instructions[start].ops == (ins.Apply(iter, 1),)
                iterable = _pop(_stack_before(program, start), 1)[0] if is_direct else None
                found.append((_targets(program.instructions[header.index + 1 : index]), iterable))
    return found


def _targets(body: tuple[Instruction, ...]) -> list[str]:
    names, waiting = [], 1
    for op in (op for instruction in body for op in instruction.ops):
        if isinstance(op, ins.Unpack) and op.after is None:
            waiting += op.before - 1
        elif isinstance(op, ins.StoreLocal | ins.StoreCell | ins.StoreName):
            names.append(op.name)
            waiting -= 1
        else:
            break
        if not waiting:
            break
    return names


def _stack_before(program: Program, index: int) -> _Stack:
    """One pass in the order of the code will do, since no expression spans a backward jump."""
    cache = program.generated.setdefault("expressions", {})
    if index not in cache:
        arriving: dict[int, list[_Stack]] = {}
        for instruction in program.instructions[:index]:
            stack = _merged(arriving.pop(instruction.index, [[]]))
            if (target := jump_target(instruction)) is not None and target > instruction.index:
                arriving.setdefault(target, []).append(_at_target(instruction.ops[-1], stack))
            for op in (*instruction.ops, *instruction.then):
                _apply(op, stack)
            if falls_through(instruction):
                arriving.setdefault(instruction.index + 1, []).append(stack)
        cache[index] = _merged(arriving.get(index, [[]]))
    return list(cache[index])


def _at_target(jump: Op, stack: _Stack) -> _Stack:
    if isinstance(jump, ins.Jump) or (isinstance(jump, ins.Branch) and jump.keep):
        return stack.copy()
    return stack[:-1] if isinstance(jump, ins.Branch | ins.ForIter) else []


def _merged(stacks: list[_Stack]) -> _Stack:
    columns = zip(*map(reversed, stacks), strict=False)
    return [first if all(e is first for e in rest) else None for first, *rest in columns][::-1]


def _pop(stack: _Stack, count: int) -> _Stack:
    stack[:0] = [None] * (count - len(stack))
    return [stack.pop() for _ in range(count)][::-1]


def _apply(op: Op, stack: _Stack) -> None:
    match op:
        case ins.Push(value):
            stack.append(_NULL if value is NULL else Constant(value))
        case ins.LoadLocal(name) | ins.LoadCell(name):
            stack.append(Variable(name, is_global=False))
        case ins.LoadName(name, scope):
            stack.append(Variable(name, is_global=scope == "global"))
        case ins.LoadAttr(name):
            stack.append(Attribute(_pop(stack, 1)[0], name))
        case ins.Apply(operator.getitem):
            stack.append(Item(*_pop(stack, 2)))
        case ins.Copy(depth):
            top = _pop(stack, depth)
            stack += *top, top[0]
        case ins.Swap(depth):
            top = _pop(stack, depth)
            top[0], top[-1] = top[-1], top[0]
            stack += top
        case ins.StoreLocal(name) | ins.StoreCell(name) | ins.StoreName(name):
            _pop(stack, 1)
            stack[:] = [None if _mentions(each, name) else each for each in stack]
        case ins.Pop() | ins.Branch():
            _pop(stack, 1)
        case ins.Jump():
            pass
        case _ if (count := _operand_count(op)) is not None:
            _pop(stack, count)
            stack.append(None)
        case _:
            stack.clear()


def _operand_count(op: Op) -> int | None:
    """For an instruction that replaces its operands by one result."""
    match op:
        case ins.Apply(count=count):
            return count
        case ins.Build(kind, count):
            return count * (2 if kind is dict else 1)
        case ins.Call(count, keywords):
            return count + 2 + (keywords is None)
        case ins.Format(has_spec=has_spec):
            return 1 + has_spec
        case ins.MakeFunction(parts):
            return len(parts) + 1
        case ins.Contains() | ins.SetFunctionPart():
            return 2
    return None


def _mentions(expression: Expression, name: str) -> bool:
    match expression:
        case Variable():
            return expression.name == name
        case Attribute(owner):
            return _mentions(owner, name)
        case Item(container, key):
            return _mentions(container, name) or _mentions(key, name)
    return False
