"""Two things that handlers do in bytecode, and that no Python statement does."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any, NoReturn

from tracelab.cpython.assembler import Assembler
from tracelab.cpython.reader import Position
from tracelab.cpython.versions import SUPPORTED


def _function(name: str, *body: tuple[str, int]) -> Callable[[Any], Any]:
    """A function of one argument, which `body` finds on the stack."""

    def template(exception: BaseException | None) -> NoReturn:
        raise NotImplementedError(f"{name} needs a version of CPython that tracelab knows")

    if not SUPPORTED:
        return template
    line = template.__code__.co_firstlineno
    assembler = Assembler(Position(line, line, None, None))
    for opname, arg in (("RESUME", 0), ("LOAD_FAST", 0), *body):
        assembler.emit(opname, arg)
    code = assembler.assemble(
        template.__code__, co_name=name, co_qualname=name, co_freevars=(), co_stacksize=2
    )
    return FunctionType(code, globals())


# Sets what `sys.exception()` gives, and returns what to set it back to.
swap_handled: Callable[[BaseException | None], BaseException | None] = _function(
    "swap_handled", ("PUSH_EXC_INFO", 0), ("POP_TOP", 0), ("RETURN_VALUE", 0)
)

# Raises without touching `__context__`, and without a traceback entry of its own.
reraise: Callable[[BaseException], NoReturn] = _function("reraise", ("RERAISE", 0))
