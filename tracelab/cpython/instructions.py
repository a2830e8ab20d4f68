"""The neutral instruction set, into which each CPython version's bytecode is translated.

One `Instruction` stands for one real instruction and leaves the stack as that one does, so that
execution can pass between the tracer and CPython at any of them. Stack pictures end with the top.
Jump targets are indexes into `Program.instructions`.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any, Literal


class Null(enum.Enum):
    NULL = enum.auto()

    def __repr__(self) -> str:
        return "NULL"


# An empty call slot, or an unbound local.
NULL = Null.NULL


class Op:
    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Push(Op):
    """Push a constant: from `co_consts`, a small int, `AssertionError` and the like, or NULL."""

    value: Any


@dataclass(frozen=True, slots=True)
class Pop(Op):
    pass


@dataclass(frozen=True, slots=True)
class Copy(Op):
    depth: int  # 1 is the top.


@dataclass(frozen=True, slots=True)
class Swap(Op):
    depth: int


@dataclass(frozen=True, slots=True)
class LoadLocal(Op):
    name: str


@dataclass(frozen=True, slots=True)
class StoreLocal(Op):
    """The top may be NULL, which unbinds the local."""

    name: str


@dataclass(frozen=True, slots=True)
class DeleteLocal(Op):
    name: str


@dataclass(frozen=True, slots=True)
class TakeLocal(Op):
    """Push a local's slot as it is (NULL, a value or a cell), and unbind it."""

    name: str


@dataclass(frozen=True, slots=True)
class MakeCell(Op):
    """Replace a local's slot by a new cell that holds its value, if it has one.

    As in CPython, cells live in the slots of locals, so `LoadLocal` pushes the cell itself.
    """

    name: str


@dataclass(frozen=True, slots=True)
class LoadCell(Op):
    name: str


@dataclass(frozen=True, slots=True)
class StoreCell(Op):
    name: str


@dataclass(frozen=True, slots=True)
class DeleteCell(Op):
    name: str


Scope = Literal["global", "namespace"]


@dataclass(frozen=True, slots=True)
class LoadName(Op):
    """Search a class body's namespace if `scope` says so, then globals, then builtins."""

    name: str
    scope: Scope


@dataclass(frozen=True, slots=True)
class StoreName(Op):
    name: str
    scope: Scope


@dataclass(frozen=True, slots=True)
class DeleteName(Op):
    name: str
    scope: Scope


@dataclass(frozen=True, slots=True)
class LoadNamespace(Op):
    """Push the namespace of a class body."""


@dataclass(frozen=True, slots=True)
class LoadFromMapping(Op):
    """mapping -> mapping[name], or failing that the cell or global of that name."""

    name: str
    otherwise: Literal["cell", "global"]


@dataclass(frozen=True, slots=True)
class SetupAnnotations(Op):
    pass


@dataclass(frozen=True, slots=True)
class LoadAttr(Op):
    """owner -> attribute. A method load is this, with the NULL added by `Instruction.then`."""

    name: str


@dataclass(frozen=True, slots=True)
class StoreAttr(Op):
    """value, owner ->"""

    name: str


@dataclass(frozen=True, slots=True)
class DeleteAttr(Op):
    name: str


@dataclass(frozen=True, slots=True)
class LoadSuperAttr(Op):
    """super, cls, self -> attribute"""

    name: str
    explicit: bool  # The source passed the two arguments itself.


@dataclass(frozen=True, slots=True)
class LoadSpecial(Op):
    """manager -> its bound special method, such as `__enter__`"""

    name: str


@dataclass(frozen=True, slots=True)
class Apply(Op):
    """Pop `count` operands and call a function on them, in stack order.

    It is one of `operator`'s (arithmetic, comparisons, `getitem`, `truth`, `not_`, `is_`,
    `is_not`), or `iter`, `slice`, `str`, `repr`, `ascii`, `format` or `tuple`.
    """

    function: Any
    count: int


@dataclass(frozen=True, slots=True)
class Contains(Op):
    """item, container -> bool"""

    negate: bool


@dataclass(frozen=True, slots=True)
class StoreItem(Op):
    """value, container, key ->"""


@dataclass(frozen=True, slots=True)
class DeleteItem(Op):
    """container, key ->"""


@dataclass(frozen=True, slots=True)
class Format(Op):
    """value[, spec] -> text, after the conversion (`str`, `repr`, `ascii` or None)."""

    conversion: Any
    has_spec: bool


@dataclass(frozen=True, slots=True)
class Build(Op):
    """Pop `count` items into a tuple, list, set or joined str; for a dict, `count` pairs."""

    kind: type
    count: int


@dataclass(frozen=True, slots=True)
class BuildKeyedDict(Op):
    """*values, keys -> dict"""

    count: int


@dataclass(frozen=True, slots=True)
class Accumulate(Op):
    """Pop an item (for "setitem", a key and a value) into the container then at `depth`.

    "update" serves sets and dict displays; "merge" serves `**` in a call, and refuses duplicates.
    """

    how: Literal["append", "extend", "add", "update", "merge", "setitem"]
    depth: int


@dataclass(frozen=True, slots=True)
class Unpack(Op):
    """iterable -> *items, the first on top. With `after`, a list of the rest lies between."""

    before: int
    after: int | None


@dataclass(frozen=True, slots=True)
class Jump(Op):
    target: int


@dataclass(frozen=True, slots=True)
class Branch(Op):
    """Pop a value and jump if it passes the test. With `keep`, a jump leaves it on the stack."""

    test: Literal["true", "false", "none", "not none"]
    target: int
    keep: bool = False


@dataclass(frozen=True, slots=True)
class ForIter(Op):
    """iterator -> iterator, item. A spent one is popped, and `target` lies past any clean-up."""

    target: int


@dataclass(frozen=True, slots=True)
class Call(Op):
    """slot, slot, *arguments -> result

    The slots are a callable and NULL in either order, or a callable and its first argument. The
    last arguments are named by `keywords` or, where that is None, by a tuple on top of them.
    """

    count: int
    keywords: tuple[str, ...] | None


@dataclass(frozen=True, slots=True)
class CallUnpacked(Op):
    """slot, slot, iterable[, mapping or NULL] -> result"""

    has_keywords: bool


@dataclass(frozen=True, slots=True)
class MakeFunction(Op):
    """*parts, code -> function. Parts are named as for `SetFunctionPart`, in stack order."""

    parts: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class SetFunctionPart(Op):
    """part, function -> function. Annotations are a flat tuple of names and values."""

    part: Literal[
        "__defaults__", "__kwdefaults__", "__annotations__", "__annotate__", "__closure__"
    ]


@dataclass(frozen=True, slots=True)
class Return(Op):
    pass


@dataclass(frozen=True, slots=True)
class StartGenerator(Op):
    """Suspend the new frame and return its generator. The first resumption pushes None."""


@dataclass(frozen=True, slots=True)
class Yield(Op):
    """item -> sent value. With `delegating`, the iterator of a `yield from` lies below it."""

    delegating: bool


@dataclass(frozen=True, slots=True)
class Send(Op):
    """iterator, value -> iterator, item. When it ends: -> result, at `target`, past clean-up."""

    target: int


@dataclass(frozen=True, slots=True)
class Raise(Op):
    """[exception[, cause]] ->"""

    count: int


@dataclass(frozen=True, slots=True)
class Reraise(Op):
    """exception ->"""


@dataclass(frozen=True, slots=True)
class EnterHandler(Op):
    """exception -> previously handled exception or None, exception"""


@dataclass(frozen=True, slots=True)
class LeaveHandler(Op):
    """previously handled exception or None ->"""


@dataclass(frozen=True, slots=True)
class MatchException(Op):
    """exception, classes -> exception, bool"""


@dataclass(frozen=True, slots=True)
class ConvertStopIteration(Op):
    """exception -> exception, or the RuntimeError for a StopIteration that leaves a generator"""


@dataclass(frozen=True, slots=True)
class EnterWith(Op):
    """manager -> bound `__exit__`, result of `__enter__`"""


@dataclass(frozen=True, slots=True)
class ExitWithError(Op):
    """Push the result of calling `__exit__` for the exception on top.

    `depth` is where the callable lies. With `slots` 2, NULL or its `self` lies just above it.
    """

    depth: int
    slots: int


@dataclass(frozen=True, slots=True)
class MatchKind(Op):
    """subject -> subject, whether it is a sequence or a mapping; or its length"""

    kind: Literal["sequence", "mapping", "length"]


@dataclass(frozen=True, slots=True)
class MatchKeys(Op):
    """subject, keys -> subject, keys, tuple of values or None"""


@dataclass(frozen=True, slots=True)
class MatchClass(Op):
    """subject, class, keyword names -> tuple of attributes or None"""

    count: int


@dataclass(frozen=True, slots=True)
class ImportName(Op):
    """level, from-list -> module"""

    name: str


@dataclass(frozen=True, slots=True)
class ImportFrom(Op):
    """module -> module, attribute"""

    name: str


@dataclass(frozen=True, slots=True)
class Untraced(Op):
    """Only CPython runs this. `feature` names it in the user's words, such as "`except*`"."""

    feature: str


@dataclass(frozen=True, slots=True)
class Handler:
    """Where an exception goes: cut the stack to `depth`, push `lasti` if asked, then the error."""

    target: int
    depth: int
    push_lasti: bool


@dataclass(slots=True)  # Not frozen, which would make it three times as slow to create.
class Instruction:
    """Only the last of `ops` may run user code or jump. `then` follows it, with stack moves alone.

    A prefix (EXTENDED_ARG, KW_NAMES, PRECALL) has no ops: its meaning is in the instruction that
    it belongs to, and resuming at that instruction re-enters at the prefix.
    """

    index: int
    offset: int
    opname: str
    argrepr: str
    line: int  # That of the nearest earlier instruction, where it has none itself.
    ops: tuple[Op, ...]
    then: tuple[Push | Swap | Pop, ...]
    handler: Handler | None
