"""What the interpreter has seen at each instruction, which the compiler then bets on."""

from __future__ import annotations

import builtins
import functools
import inspect
import os
import sysconfig
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType
from typing import Any

from tracelab.cpython import instructions as ins
from tracelab.cpython.decode import decode
from tracelab.cpython.layouts import new_frame
from tracelab.cpython.stand_ins import empty_code
from tracelab.objects.model import polyfills

# With more classes or callees than this, a site takes the general way.
MOST_CASES = 6
WIDE_BITS, WIDER_BITS = 90, 190
_MOST_PROFILES = 2000
_OFTEN = 8
_LARGEST = 2**63

_STANDARD = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_PLAIN_PACKAGES = frozenset({"random", "colorsys", "fractions", "statistics"})
_FRAME_BUILTINS = frozenset({"locals", "vars", "eval", "exec", "dir", "breakpoint"})
_CALLER_READERS = frozenset({"_getframe", "currentframe", "f_back", "f_locals", "inspect"})
_FRAME_READERS = _CALLER_READERS | {
    *("tb_frame", "gi_frame", "settrace", "setprofile", "getrefcount", "warn"),
    *("extract_stack", "format_stack", "print_stack", "step_unsupported"),
}
_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR | inspect.CO_ITERABLE_COROUTINE


class Wide:
    """Stands for the ints beyond 64 bits that a variable can hold unboxed."""


class Wider:
    """Stands for those that only an intermediate result can."""


class Big:
    """Stands for the rest."""


class Nan:
    """Stands for a float that containers can find only by its identity, so it is passed boxed."""


def tag_of(value: object) -> type:
    if type(value) is float and value != value:
        return Nan
    if type(value) is not int or -_LARGEST < value < _LARGEST:
        return type(value)
    bits = value.bit_length()
    return Wide if bits <= WIDE_BITS else Wider if bits <= WIDER_BITS else Big


class Cases(dict[int, Any]):
    """A few things, by identity, in the order in which they were first seen."""

    def note(self, case: object) -> None:
        if len(self) <= MOST_CASES:
            self[id(case)] = case

    def has(self, *cases: object) -> bool:
        return any(id(case) in self for case in cases)


class Site:
    """One instruction."""

    def __init__(self) -> None:
        self.count = 0
        self.operands: dict[int, Cases] = {}  # Tags, by depth in the stack.
        self.results = Cases()
        self.callees = Cases()  # Profiles, or the callables themselves.
        self.lengths: set[int] = set()  # Of the arguments in `f(*arguments)`.
        self.has_keywords = False  # Such a call has had some.
        self.raised = 0
        self.guess: int | None = None  # Where an attribute was in an instance's own dict.
        self.has_values = False  # An instance had no dict of its own.
        self.is_generic = False  # A bet has failed in a way that the profile does not show.
        self.escapes = False  # The generator that it makes has to be a real one.
        self.is_left = False  # To the interpreter: it calls what reads its caller's variables.

    def seen(self, depth: int) -> Cases:
        if depth not in self.operands:
            self.operands[depth] = Cases()
        return self.operands[depth]

    @property
    def raises(self) -> bool:
        return self.raised >= _OFTEN

    def stamp(self) -> int:
        """It grows with all that the site learns."""
        tables = [*self.operands.values(), self.results, self.callees]
        for callee in self.callees.values():
            tables += callee.parameters if type(callee) is Profile else ()
        flags = self.raises, self.guess is not None, self.has_values, self.is_generic, self.escapes
        return sum(map(len, tables)) + len(self.lengths) + sum(flags) + self.has_keywords + 1


class Profile:
    """One function. A polyfill has a profile for each place that calls it."""

    def __init__(self, code: CodeType, globals: dict[str, Any], role: str) -> None:
        self.code, self.globals = code, globals
        self.is_hidden, self.is_user = role == "hidden", role == "user"
        self.program = decode(code)
        self.instructions = self.program.instructions
        self.slots = {name: slot for slot, name in enumerate(self.program.slots)}
        self.sites = [Site() for _ in self.instructions]
        count = code.co_argcount + code.co_kwonlyargcount
        count += bool(code.co_flags & inspect.CO_VARARGS)
        count += bool(code.co_flags & inspect.CO_VARKEYWORDS)
        self.parameters = [Cases() for _ in range(count)]
        self.is_generator = bool(code.co_flags & inspect.CO_GENERATOR)
        self.is_recursive = False
        self.polyfills: dict[tuple[int, CodeType], Profile] = {}
        self.obstacle = self._obstacle()  # Why it runs as plain Python, if it does.
        self._frames: dict[int, FrameType] = {}

    @functools.cached_property
    def builtins(self) -> dict[str, Any]:
        found = dict.get(self.globals, "__builtins__", builtins)
        return found if isinstance(found, dict) else vars(found)

    @functools.cached_property
    def targets(self) -> frozenset[int]:
        """The instructions that can be reached in more than one way."""
        ends = [each.ops[-1] for each in self.instructions if each.ops]
        return frozenset(op.target for op in ends if hasattr(op, "target"))

    @functools.cached_property
    def start(self) -> int:
        """Up to here a generator's frame is that of a call, and from then on of a `for` loop."""
        return next(e.index for e in self.instructions if ins.StartGenerator() in e.ops)

    @functools.cached_property
    def class_slot(self) -> int | None:
        """That of `__class__`, if `super()` finds its object in the first one."""
        has_owner = self.code.co_argcount and self.program.slots[0] not in self.code.co_cellvars
        return self.slots["__class__"] if has_owner and "__class__" in self.program.free else None

    def frame_at(self, index: int) -> FrameType:
        if index not in self._frames:
            self._frames[index] = new_frame(empty_code(self.code, index), self.globals)
        return self._frames[index]

    def stamp(self) -> int:
        learnt = sum(site.stamp() for site in self.sites if site.count)
        inner = sum(each.stamp() for each in self.polyfills.values())
        return learnt + inner + sum(map(len, self.parameters)) + bool(self.obstacle)

    def _obstacle(self) -> str:
        code = self.code
        if not code.co_flags & inspect.CO_OPTIMIZED or code.co_flags & _ASYNC:
            return "it is not an ordinary function"
        if type(self.globals) is not dict or type(self.builtins) is not dict:
            return "its namespace is not a plain dict"
        if names := _FRAME_READERS.intersection(code.co_names):
            return f"it uses `{min(names)}`, which needs real frames"
        for each in self.instructions:
            for op in each.ops:
                if isinstance(op, ins.LoadName) and op.name in _FRAME_BUILTINS:
                    return f"it uses `{op.name}`, which needs a real frame"
            if self.is_generator and not self._may_suspend(each):
                return "it is a generator with `try`, `with`, `yield from` or a result"
        return ""

    def _may_suspend(self, instruction: ins.Instruction) -> bool:
        """Whether the generator can be dropped at any point with nothing left to do."""
        ops = instruction.ops
        if ops and isinstance(ops[-1], ins.Return):
            pushed = ops[0] if len(ops) > 1 else self.instructions[instruction.index - 1].ops[:1]
            return pushed in (ins.Push(None), (ins.Push(None),)) and (
                len(ops) > 1 or instruction.index not in self.targets
            )
        is_delegating = bool(ops) and isinstance(ops[-1], ins.Send)
        return not (is_delegating or self.program.is_guarded(instruction.index))


def reads_its_caller(function: FunctionType) -> bool:
    """pandas' `query` and `eval` do so through further calls."""
    code = function.__code__
    return code.co_name in ("query", "eval") or not _CALLER_READERS.isdisjoint(code.co_names)


class Profiles:
    """Those of all the functions that one compiled function has reached."""

    def __init__(self, home: str, unwrap: Callable[[object], object]) -> None:
        """`home` is the user's package. `unwrap` looks through `jit`."""
        self.unwrap = unwrap
        # What is not worth assuming: the ids of classes, and of namespaces with a name.
        self.unstable: set[object] = set()
        self.stored: set[tuple[int, str]] = set()
        self._changes: dict[object, int] = {}
        self._home = home
        self._all: dict[tuple[int, int], Profile] = {}

    def __iter__(self) -> Any:
        return iter(list(self._all.values()))

    def of(self, code: CodeType, globals: dict[str, Any]) -> Profile | None:
        """None for the code of other libraries."""
        key = id(code), id(globals)
        if key not in self._all:
            role = self._role(code, globals)
            if role is None or len(self._all) >= _MOST_PROFILES:
                return None
            self._all[key] = Profile(code, globals, role)
        return self._all[key]

    def called(
        self, code: CodeType, globals: dict[str, Any], caller: Profile, index: int
    ) -> Profile | None:
        if globals is not _POLYFILLS:
            return self.of(code, globals)
        if code in _OPAQUE:
            return None
        if (index, code) not in caller.polyfills:
            caller.polyfills[index, code] = Profile(code, globals, "hidden")
        return caller.polyfills[index, code]

    def note_change(self, key: object, *, is_restless: bool) -> None:
        """An assumption has failed. A class or function may be edited now and then."""
        if is_restless or isinstance(key, tuple) or self._changes.get(key, 0) >= _OFTEN:
            self.unstable.add(key)
        self._changes[key] = self._changes.get(key, 0) + 1

    def stamp(self) -> int:
        return sum(each.stamp() for each in self) + len(self.unstable)

    def _role(self, code: CodeType, globals: dict[str, Any]) -> str | None:
        file, name = code.co_filename, dict.get(globals, "__name__")
        package = name.partition(".")[0] if type(name) is str else ""
        if globals is _POLYFILLS:
            return "hidden"
        if package == "tracelab":
            return None
        if package != self._home and any(folder in file for folder in _INSTALLED):
            return None
        if package != self._home and file.startswith(_STANDARD):
            return "standard" if package in _PLAIN_PACKAGES else None
        is_generated = package.startswith("namedtuple_") or "__create_fn__" in code.co_qualname
        return "standard" if is_generated else "user"


_POLYFILLS = vars(polyfills)
_OPAQUE = frozenset(function.__code__ for function in polyfills.OPAQUE)
