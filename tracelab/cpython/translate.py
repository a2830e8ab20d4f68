"""What each real opcode means in neutral instructions."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any, Literal

from tracelab.cpython import instructions as ins
from tracelab.cpython.instructions import NULL, Op
from tracelab.cpython.reader import Raw
from tracelab.cpython.versions import (
    CLEAN_UP,
    COMPARISON_SHIFT,
    LOCAL_LOADS,
    NAME_SHIFTS,
    NULL_BELOW_CALLABLE,
    PAIRS,
    PREFIXES,
    VERSION,
)


@dataclass(slots=True)
class Site:
    """One real instruction in its surroundings."""

    code: CodeType
    slots: Sequence[str]
    raw: Sequence[Raw]
    index: int

    @property
    def arg(self) -> int:
        return self.raw[self.index].arg

    @property
    def constant(self) -> Any:
        return self.code.co_consts[self.arg]

    @property
    def name(self) -> str:
        return self.code.co_names[self.arg >> NAME_SHIFTS.get(self.raw[self.index].opname, 0)]

    @property
    def slot(self) -> str:
        return self.slots[self.arg]

    @property
    def target(self) -> int:
        raw = self.raw[self.index]
        assert raw.target is not None
        return self.past_prefixes(raw.target + len(CLEAN_UP.get(raw.opname, ())))

    @property
    def following(self) -> Raw:
        return self.raw[self.past_prefixes(self.index + 1)]

    def past_prefixes(self, index: int) -> int:
        while self.raw[index].opname == "EXTENDED_ARG":
            index += 1
        return index


Rule = Callable[[Site], Op | tuple[Op, ...]]
Moves = tuple[ins.Push | ins.Swap | ins.Pop, ...]

_POP = ins.Pop()
_SLICE = ins.Apply(slice, 2)
_GETITEM = ins.Apply(operator.getitem, 2)
_ASYNC = ins.Untraced("`async` code")
_EXCEPT_STAR = ins.Untraced("`except*`")
_TYPE_PARAMETERS = ins.Untraced("type parameters and `type` statements")
_TEMPLATE = ins.Untraced("a template string")
_IMPORT_STAR = ins.Untraced("`import *`")
_PRINT = ins.Untraced("the echo of an interactive statement")
_INTERNAL = ins.Untraced("an instruction that is private to the interpreter")

# In the order of the NB_ constants in Include/opcode.h.
_ARITHMETIC = (
    *("add", "and", "floordiv", "lshift", "matmul", "mul", "mod"),
    *("or", "pow", "rshift", "sub", "truediv", "xor"),
)
_BINARY = (
    *(ins.Apply(getattr(operator, f"__{name}__"), 2) for name in _ARITHMETIC),
    *(ins.Apply(getattr(operator, f"__i{name}__"), 2) for name in _ARITHMETIC),
    _GETITEM,
)
_COMPARISONS = (operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge)
_CONVERSIONS = (None, str, repr, ascii)
_COMMON_CONSTANTS = (AssertionError, NotImplementedError, tuple, all, any)
_SPECIAL_METHODS = ("__enter__", "__exit__", "__aenter__", "__aexit__")
_FUNCTION_PARTS: dict[int, Any] = {
    1: "__defaults__",
    2: "__kwdefaults__",
    4: "__annotations__",
    8: "__closure__",
    16: "__annotate__",
}
# Those not listed all build type parameters.
_UNARY_INTRINSICS: dict[int, Op] = {
    1: _PRINT,
    2: _IMPORT_STAR,
    3: ins.ConvertStopIteration(),
    4: _ASYNC,
    5: ins.Apply(operator.pos, 1),
    6: ins.Apply(tuple, 1),
}

_FIXED: dict[str, Op | tuple[Op, ...]] = {
    **dict.fromkeys((*PREFIXES, "NOP", "NOT_TAKEN", "RESUME", "COPY_FREE_VARS"), ()),
    "POP_TOP": _POP,
    "POP_ITER": _POP,
    "END_FOR": (_POP, _POP) if VERSION == (3, 12) else _POP,
    "END_SEND": (ins.Swap(2), _POP),
    "PUSH_NULL": ins.Push(NULL),
    "LOAD_ASSERTION_ERROR": ins.Push(AssertionError),
    "LOAD_BUILD_CLASS": ins.Push(builtins.__build_class__),
    "LOAD_LOCALS": ins.LoadNamespace(),
    "SETUP_ANNOTATIONS": ins.SetupAnnotations(),
    "UNARY_POSITIVE": ins.Apply(operator.pos, 1),
    "UNARY_NEGATIVE": ins.Apply(operator.neg, 1),
    "UNARY_INVERT": ins.Apply(operator.invert, 1),
    "UNARY_NOT": ins.Apply(operator.not_, 1),
    "TO_BOOL": ins.Apply(operator.truth, 1),
    "GET_ITER": ins.Apply(iter, 1),
    "GET_YIELD_FROM_ITER": ins.Apply(iter, 1),
    "LIST_TO_TUPLE": ins.Apply(tuple, 1),
    "BINARY_SUBSCR": _GETITEM,
    "BINARY_SLICE": (_SLICE, _GETITEM),
    "STORE_SUBSCR": ins.StoreItem(),
    "STORE_SLICE": (_SLICE, ins.StoreItem()),
    "DELETE_SUBSCR": ins.DeleteItem(),
    "FORMAT_SIMPLE": ins.Format(None, has_spec=False),
    "FORMAT_WITH_SPEC": ins.Format(None, has_spec=True),
    "RETURN_VALUE": ins.Return(),
    "RETURN_GENERATOR": ins.StartGenerator(),
    "RERAISE": ins.Reraise(),
    "PUSH_EXC_INFO": ins.EnterHandler(),
    "POP_EXCEPT": ins.LeaveHandler(),
    "CHECK_EXC_MATCH": ins.MatchException(),
    "BEFORE_WITH": ins.EnterWith(),
    "WITH_EXCEPT_START": ins.ExitWithError(5, 2) if VERSION >= (3, 14) else ins.ExitWithError(4, 1),
    "MATCH_SEQUENCE": ins.MatchKind("sequence"),
    "MATCH_MAPPING": ins.MatchKind("mapping"),
    "GET_LEN": ins.MatchKind("length"),
    "MATCH_KEYS": ins.MatchKeys(),
    "CLEANUP_THROW": ins.Untraced("an exception thrown into `yield from`"),
    "IMPORT_STAR": _IMPORT_STAR,
    "PRINT_EXPR": _PRINT,
    **dict.fromkeys(("GET_AITER", "GET_ANEXT", "GET_AWAITABLE", "END_ASYNC_FOR"), _ASYNC),
    **dict.fromkeys(("BEFORE_ASYNC_WITH", "ASYNC_GEN_WRAP"), _ASYNC),
    **dict.fromkeys(("CHECK_EG_MATCH", "PREP_RERAISE_STAR"), _EXCEPT_STAR),
    **dict.fromkeys(("BUILD_TEMPLATE", "BUILD_INTERPOLATION"), _TEMPLATE),
    **dict.fromkeys(("CACHE", "RESERVED", "INTERPRETER_EXIT"), _INTERNAL),
    **dict.fromkeys(("ENTER_EXECUTOR", "EXIT_INIT_CHECK"), _INTERNAL),
}


def _compare(site: Site) -> Op:
    # From 3.13 a TO_BOOL is folded into this bit. A branch or `not` takes the truth itself.
    coerces = VERSION >= (3, 13) and site.arg & 16
    if coerces and site.following.opname not in TRUTH_TESTS:
        return ins.Untraced("a comparison under `not not`")
    return ins.Apply(_COMPARISONS[site.arg >> COMPARISON_SHIFT], 2)


def _call(site: Site) -> Op:
    at = site.index - 1
    while site.raw[at].opname in PREFIXES:
        if site.raw[at].opname == "KW_NAMES":
            return ins.Call(site.arg, site.code.co_consts[site.raw[at].arg])
        at -= 1
    return ins.Call(site.arg, ())


def _pair(site: Site) -> tuple[Op, ...]:
    names = site.slots[site.arg >> 4], site.slots[site.arg & 15]
    return tuple(
        ins.LoadLocal(name) if half == "LOAD_FAST" else ins.StoreLocal(name)
        for half, name in zip(PAIRS[site.raw[site.index].opname], names, strict=True)
    )


def _branch(test: Literal["true", "false", "none", "not none"], keep: bool = False) -> Rule:
    return lambda site: ins.Branch(test, site.target, keep)


TRUTH_TESTS = frozenset({"POP_JUMP_IF_TRUE", "POP_JUMP_IF_FALSE", "UNARY_NOT"})

_RULES: dict[str, Rule] = {
    "LOAD_CONST": lambda site: ins.Push(site.constant),
    "RETURN_CONST": lambda site: (ins.Push(site.constant), ins.Return()),
    "LOAD_SMALL_INT": lambda site: ins.Push(site.arg),
    "LOAD_COMMON_CONSTANT": lambda site: ins.Push(_COMMON_CONSTANTS[site.arg]),
    "COPY": lambda site: ins.Copy(site.arg),
    "SWAP": lambda site: ins.Swap(site.arg),
    **dict.fromkeys(LOCAL_LOADS, lambda site: ins.LoadLocal(site.slot)),
    **dict.fromkeys(PAIRS, _pair),
    "STORE_FAST": lambda site: ins.StoreLocal(site.slot),
    "DELETE_FAST": lambda site: ins.DeleteLocal(site.slot),
    "LOAD_FAST_AND_CLEAR": lambda site: ins.TakeLocal(site.slot),
    "MAKE_CELL": lambda site: ins.MakeCell(site.slot),
    "LOAD_DEREF": lambda site: ins.LoadCell(site.slot),
    "STORE_DEREF": lambda site: ins.StoreCell(site.slot),
    "DELETE_DEREF": lambda site: ins.DeleteCell(site.slot),
    "LOAD_CLASSDEREF": lambda site: (ins.LoadNamespace(), ins.LoadFromMapping(site.slot, "cell")),
    "LOAD_FROM_DICT_OR_DEREF": lambda site: ins.LoadFromMapping(site.slot, "cell"),
    "LOAD_FROM_DICT_OR_GLOBALS": lambda site: ins.LoadFromMapping(site.name, "global"),
    "LOAD_GLOBAL": lambda site: ins.LoadName(site.name, "global"),
    "STORE_GLOBAL": lambda site: ins.StoreName(site.name, "global"),
    "DELETE_GLOBAL": lambda site: ins.DeleteName(site.name, "global"),
    "LOAD_NAME": lambda site: ins.LoadName(site.name, "namespace"),
    "STORE_NAME": lambda site: ins.StoreName(site.name, "namespace"),
    "DELETE_NAME": lambda site: ins.DeleteName(site.name, "namespace"),
    "LOAD_ATTR": lambda site: ins.LoadAttr(site.name),
    "LOAD_METHOD": lambda site: ins.LoadAttr(site.name),
    "STORE_ATTR": lambda site: ins.StoreAttr(site.name),
    "DELETE_ATTR": lambda site: ins.DeleteAttr(site.name),
    "LOAD_SUPER_ATTR": lambda site: ins.LoadSuperAttr(site.name, explicit=bool(site.arg & 2)),
    "LOAD_SPECIAL": lambda site: ins.LoadSpecial(_SPECIAL_METHODS[site.arg]),
    "BINARY_OP": lambda site: _BINARY[site.arg],
    "COMPARE_OP": _compare,
    "IS_OP": lambda site: ins.Apply(operator.is_not if site.arg else operator.is_, 2),
    "CONTAINS_OP": lambda site: ins.Contains(negate=bool(site.arg)),
    "CALL_INTRINSIC_1": lambda site: _UNARY_INTRINSICS.get(site.arg, _TYPE_PARAMETERS),
    "CALL_INTRINSIC_2": lambda site: _EXCEPT_STAR if site.arg == 1 else _TYPE_PARAMETERS,
    "FORMAT_VALUE": lambda site: ins.Format(_CONVERSIONS[site.arg & 3], bool(site.arg & 4)),
    "CONVERT_VALUE": lambda site: ins.Apply(_CONVERSIONS[site.arg], 1),
    "BUILD_SLICE": lambda site: ins.Apply(slice, site.arg),
    "BUILD_TUPLE": lambda site: ins.Build(tuple, site.arg),
    "BUILD_LIST": lambda site: ins.Build(list, site.arg),
    "BUILD_SET": lambda site: ins.Build(set, site.arg),
    "BUILD_MAP": lambda site: ins.Build(dict, site.arg),
    "BUILD_STRING": lambda site: ins.Build(str, site.arg),
    "BUILD_CONST_KEY_MAP": lambda site: ins.BuildKeyedDict(site.arg),
    "LIST_APPEND": lambda site: ins.Accumulate("append", site.arg),
    "LIST_EXTEND": lambda site: ins.Accumulate("extend", site.arg),
    "SET_ADD": lambda site: ins.Accumulate("add", site.arg),
    "SET_UPDATE": lambda site: ins.Accumulate("update", site.arg),
    "DICT_UPDATE": lambda site: ins.Accumulate("update", site.arg),
    "DICT_MERGE": lambda site: ins.Accumulate("merge", site.arg),
    "MAP_ADD": lambda site: ins.Accumulate("setitem", site.arg),
    "UNPACK_SEQUENCE": lambda site: ins.Unpack(site.arg, None),
    "UNPACK_EX": lambda site: ins.Unpack(site.arg & 255, site.arg >> 8),
    **dict.fromkeys(
        ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"),
        lambda site: ins.Jump(site.target),
    ),
    **{
        f"POP_JUMP{direction}_IF_{condition}": rule
        for direction in ("", "_FORWARD", "_BACKWARD")
        for condition, rule in (
            ("TRUE", _branch("true")),
            ("FALSE", _branch("false")),
            ("NONE", _branch("none")),
            ("NOT_NONE", _branch("not none")),
        )
    },
    "JUMP_IF_TRUE_OR_POP": _branch("true", keep=True),
    "JUMP_IF_FALSE_OR_POP": _branch("false", keep=True),
    "FOR_ITER": lambda site: ins.ForIter(site.target),
    "SEND": lambda site: ins.Send(site.target),
    # The RESUME after it says where the generator stopped: 2 in `yield from`, 3 in `await`.
    "YIELD_VALUE": lambda site: ins.Yield(delegating=site.following.arg & 3 >= 2),
    "CALL": _call,
    "CALL_KW": lambda site: ins.Call(site.arg, None),
    "CALL_FUNCTION_EX": lambda site: ins.CallUnpacked(VERSION >= (3, 14) or bool(site.arg & 1)),
    "MAKE_FUNCTION": lambda site: ins.MakeFunction(
        tuple(part for flag, part in _FUNCTION_PARTS.items() if site.arg & flag)
    ),
    "SET_FUNCTION_ATTRIBUTE": lambda site: ins.SetFunctionPart(_FUNCTION_PARTS[site.arg]),
    "RAISE_VARARGS": lambda site: ins.Raise(site.arg),
    "MATCH_CLASS": lambda site: ins.MatchClass(site.arg),
    "IMPORT_NAME": lambda site: ins.ImportName(site.name),
    "IMPORT_FROM": lambda site: ins.ImportFrom(site.name),
}

KNOWN_OPCODES = frozenset({*_FIXED, *_RULES})
# Jumps aside, only the rules of these look at the instructions around them.
CONTEXTUAL = frozenset({"CALL", "COMPARE_OP", "YIELD_VALUE"})

_ADD_NULL: Moves = (ins.Push(NULL), ins.Swap(2)) if NULL_BELOW_CALLABLE else (ins.Push(NULL),)


def translate(site: Site) -> tuple[tuple[Op, ...], Moves]:
    """Return the `ops` and `then` of an instruction."""
    opname = site.raw[site.index].opname
    ops = _FIXED[opname] if opname in _FIXED else _RULES[opname](site)
    fills_call_slots = opname in ("LOAD_METHOD", "LOAD_SPECIAL") or (
        NAME_SHIFTS.get(opname) and site.arg & 1
    )
    return ops if isinstance(ops, tuple) else (ops,), _ADD_NULL if fills_call_slots else ()
