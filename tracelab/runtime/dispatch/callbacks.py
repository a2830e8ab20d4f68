"""Compiles the user's functions that compiled code gives to a library, if that calls them often.

At the break, the library gets a stand-in. Its first calls run the plain function, later ones the
compiled one, and then the faster of the two stays.
"""

from __future__ import annotations

import enum
import functools
import math
import operator
import re
import sys
from collections.abc import Callable
from time import perf_counter
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from tracelab import policy
from tracelab.cpython import instructions as ins
from tracelab.cpython.decode import decode
from tracelab.cpython.resume import FrameState
from tracelab.runtime.dispatch.cache import Unit
from tracelab.runtime.dispatch.compiled import SUSPENDS, Compiled, callee_of, unit_of
from tracelab.runtime.dispatch.entries import ExitStub
from tracelab.runtime.dispatch.twins import users_function
from tracelab.runtime.support.tracebacks import tidy
from tracelab.timeline.analysis import duration
from tracelab.tracer.builtins.standard_library import call_wrapped
from tracelab.tracer.markers import TRACED
from tracelab.tracer.state.registry import rule
from tracelab.tracer.state.values import Object

# These call what they are given, and do not keep it where the user could find it again.
_CALLERS = {
    "scipy": re.compile(r".*"),
    "numpy": re.compile(r"apply_.*|piecewise"),
    "pandas": re.compile(r"apply|map|agg|aggregate|transform|filter|combine|pivot_table|corr"),
}
# These read a function's code, or run it elsewhere.
_NEVER = frozenset(
    """tracelab numba torch jax dask distributed joblib cloudpickle dill ray IPython ipywidgets
    line_profiler""".split()  # noqa: SIM905
)

# A stand-in's own attributes: those that lead to its code, and those that its class would hide.
_KEPT = ("__wrapped__", TRACED, "__module__", "__doc__", "__annotations__")

# For the functions of other libraries: whether every call so far has let go of its callbacks.
_lets_go: dict[tuple[str, str], bool] = {}


class _Verdict(enum.Enum):
    COMPILED = enum.auto()
    PLAIN = enum.auto()


class _Trial:
    """What is known of one callback's code, for as long as its caller's entries last."""

    def __init__(self, unit: Unit, tell: Callable[[str], None], *, is_eager: bool) -> None:
        self.unit = unit
        self.verdict: _Verdict | None = None
        self.is_compiling = False
        self._tell = tell
        self._is_eager = is_eager
        self._calls, self._seconds = 0, 0.0
        self._plain = self._compiled = math.inf  # The quickest call: noise only adds time.
        self._traces = 0

    def ran_plainly(self, seconds: float) -> None:
        self._calls, self._seconds = self._calls + 1, self._seconds + seconds
        self._plain = min(self._plain, seconds)
        if policy.is_hot_callback(self._calls, self._seconds, is_eager=self._is_eager):
            if self._is_eager or policy.may_gain_as_callback(self._plain):
                self.is_compiling, self._calls = True, 0
            else:
                self.verdict = _Verdict.PLAIN

    def ran_compiled(self, seconds: float) -> None:
        traces = self.unit.session.traces
        if len(traces) != self._traces or any(trace.is_waiting for trace in traces):
            self._traces, self._calls, self._compiled = len(traces), 0, math.inf
            return
        self._calls, self._compiled = self._calls + 1, min(self._compiled, seconds)
        wins = policy.wins_as_callback(self._calls, self._compiled, self._plain)
        if wins is not None and self.verdict is None:
            self.verdict = _Verdict.COMPILED if wins else _Verdict.PLAIN
            times = f"{duration(self._compiled)} a call, against {duration(self._plain)} plain"
            self._tell(f"compiled: {times}" if wins else f"plain, since compiled it took {times}")


class _Callback(Compiled):
    """Its library may compare, hash or pickle it, and must find the user's own function."""

    __slots__ = ()

    # Attributes such as an event's `terminal` stay with the user's function: they may change.

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["_given"], name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "__class__":
            super().__setattr__(name, value)
        else:
            setattr(vars(self)["_given"], name, value)

    def __delattr__(self, name: str) -> None:
        delattr(vars(self)["_given"], name)

    def __eq__(self, other: object) -> bool:
        return other is self or bool(vars(self)["_given"] == other)

    def __hash__(self) -> int:
        return hash(vars(self)["_given"])

    def __reduce__(self) -> Any:
        return operator.itemgetter(0), ([vars(self)["_given"]],)

    def __repr__(self) -> str:
        return repr(vars(self)["_given"])


class _Plain(_Callback):
    __slots__ = ()
    __call__: Any = property(operator.attrgetter("_callee.function"))


class _OnTrial(_Callback):
    __slots__ = ()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        trial: _Trial = vars(self)["_trial"]
        is_compiling = trial.is_compiling
        function = super().__call__ if is_compiling else self._callee.function
        began = perf_counter()
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            tidy(error)
            raise
        (trial.ran_compiled if is_compiling else trial.ran_plainly)(perf_counter() - began)
        if trial.verdict is not None:
            self.__class__ = _CLASSES[trial.verdict]
        return result


_CLASSES = {None: _OnTrial, _Verdict.COMPILED: _Callback, _Verdict.PLAIN: _Plain}
rule(_OnTrial.__call__, on=Object, resolve=1)(call_wrapped)


def _library_function(callee: object) -> tuple[str, str] | None:
    """Its package and name, if it may be given a stand-in. A class would keep that."""
    function: Any = callee.__func__ if type(callee) is MethodType else callee
    # Functions in C and Cython are descriptors, as Python's are.
    is_function = type(function) is BuiltinFunctionType or hasattr(type(function), "__get__")
    if not is_function or users_function(function):
        return None
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    name = str(getattr(function, "__name__", ""))
    if package in _CALLERS:
        return (package, name) if _CALLERS[package].fullmatch(name) else None
    is_ruled_out = package in ("", "None", *_NEVER) or package in sys.stdlib_module_names
    return None if is_ruled_out else (package, name)


def _is_callback(value: object, *, is_first: bool) -> bool:
    function = value.__func__ if type(value) is MethodType else value
    if issubclass(type(function), Compiled):
        if TRACED not in vars(function):
            return False  # The user asked to have it compiled, and not the magic.
    elif type(function) not in (FunctionType, functools.partial):
        # Anywhere else, a callable object may be data that is passed on to the user's code.
        is_callable_object = callable(function) and not issubclass(type(function), type)
        if not (is_first and is_callable_object):
            return False
    found = users_function(function)
    return found is not None and not found.__code__.co_flags & SUSPENDS


def _arguments(items: list[Any], is_packed: bool) -> list[Any]:
    if not is_packed:
        return items
    packs = [each for each in items if type(each) in (tuple, list, dict)]
    return [item for pack in packs for item in (pack.values() if type(pack) is dict else pack)]


class Lender:
    """Puts stand-ins into the arguments at the breaks of one call, which they do not outlive."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._latest: dict[_Trial, Any] = {}
        # A library that got the functions themselves, and how many references each had.
        self._watched: tuple[tuple[str, str], list[Any], list[int]] | None = None

    def lend(self, stub: ExitStub, frame: FrameState) -> None:
        """CPython is about to run the instruction of a break, which may pass callbacks."""
        library, given = self._find(frame)
        self._watched = None
        if library is None:
            stub.may_call_back = False
        elif library[0] in _CALLERS or _lets_go.get(library):
            self._replace(stub, frame, library, given)
        elif library not in _lets_go:
            self._watched = library, given, list(map(sys.getrefcount, given))

    def settle(self) -> None:
        """The instruction has run, and the stack has let go of the callbacks."""
        if self._watched is not None:
            (library, given, before), self._watched = self._watched, None
            _lets_go[library] = all(map(operator.lt, map(sys.getrefcount, given), before))

    def _find(self, frame: FrameState) -> tuple[tuple[str, str] | None, list[Any]]:
        start, is_packed = _first_argument(frame)
        if not start or self._unit.options.watch:
            return None, []
        arguments = enumerate(_arguments(frame.stack[start:], is_packed))
        given = [each for place, each in arguments if _is_callback(each, is_first=not place)]
        first, second = frame.stack[start - 2 : start]
        return _library_function(second if first is ins.NULL else first) if given else None, given

    def _replace(
        self, stub: ExitStub, frame: FrameState, library: tuple[str, str], given: list[Any]
    ) -> None:
        def tell(function: str, text: str) -> None:
            text = f"`{library[1]}` calls `{function}`, which runs {text}"
            stub.entry.trace.note("callback", text, *place)

        place = frame.code.co_filename, decode(frame.code).instructions[frame.index].line
        is_eager = library[0] == "scipy" and not self._unit.options.background
        stand_ins = {id(each): self._stand_in(each, stub, tell, is_eager) for each in given}
        start, is_packed = _first_argument(frame)
        frame.stack[start:] = [
            _replaced(each, stand_ins, is_packed) for each in frame.stack[start:]
        ]

    def _stand_in(
        self, given: Any, stub: ExitStub, tell: Callable[[str, str], None], is_eager: bool
    ) -> Any:
        if type(given) is MethodType:
            return MethodType(self._stand_in(given.__func__, stub, tell, is_eager), given.__self__)
        is_compiled = issubclass(type(given), Compiled)
        function = callee_of(given).function if is_compiled else given
        code = users_function(function).__code__  # type: ignore[union-attr]
        key = code, code.co_filename, type(function)
        trial = self._unit.callbacks.get(key)
        if trial is not None:
            # What was set on a cell's function is not on the plain one inside it.
            if trial.verdict is _Verdict.PLAIN and not is_compiled:
                return function
            if trial.verdict is _Verdict.COMPILED:
                stub.toll = 0.0  # A loop that ran as plain Python would lose its callbacks too.
            latest = self._latest.get(trial)
            if latest is not None and vars(latest)["_given"] is given:
                return latest
        unit = unit_of(given) if is_compiled else trial and trial.unit
        stand_in = Compiled(function, self._unit.options, unit=unit)
        if trial is None:
            unit = unit_of(stand_in)
            trial = _Trial(unit, lambda text: tell(unit.name, text), is_eager=is_eager)
            self._unit.callbacks[key] = trial
            self._unit.adopt(unit)
        known = vars(stand_in) | (vars(given) if is_compiled else {})
        stand_in.__dict__ = {name: known[name] for name in _KEPT if name in known}
        vars(stand_in).update(_given=given, _trial=trial)
        stand_in.__class__ = _CLASSES[trial.verdict]
        self._latest[trial] = stand_in
        return stand_in


def _first_argument(frame: FrameState) -> tuple[int, bool]:
    """Its place on the stack, or 0 if the frame is not at a call; and whether they are packed."""
    for op in decode(frame.code).instructions[frame.index].ops:
        if isinstance(op, ins.Call):
            return len(frame.stack) - op.count - (op.keywords is None), False
        if isinstance(op, ins.CallUnpacked):
            return len(frame.stack) - 1 - op.has_keywords, True
    return 0, False


def _replaced(argument: Any, stand_ins: dict[int, Any], is_packed: bool) -> Any:
    if not is_packed:
        return stand_ins.get(id(argument), argument)
    if type(argument) is dict:
        return {name: stand_ins.get(id(item), item) for name, item in argument.items()}
    if type(argument) in (tuple, list):
        return tuple([stand_ins.get(id(item), item) for item in argument])
    return argument
