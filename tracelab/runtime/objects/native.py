"""One linked unit of object code, and the memory through which it talks to Python."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import hashlib
import threading
import time
from collections.abc import Callable, Collection
from typing import Any

from tracelab.backend.machine import code, symbols
from tracelab.backend.machine.budget import Budget
from tracelab.backlog import Task
from tracelab.objects.compiler.units import Module
from tracelab.objects.model.profiles import Profile, Profiles
from tracelab.objects.model.watches import Word
from tracelab.objects.routines import control
from tracelab.objects.routines.dsl import HEADING, ROUTINES, linked_text
from tracelab.objects.routines.primitives import ADDRESSES
from tracelab.settings import config
from tracelab.timeline.trace import Trace

# What the code that native code calls may need of the machine stack.
_MOST_SPARE, _GUESSED_STACK = 1 << 20, 128 << 10
_MOST_RENEWALS = 50

OnExit = Callable[[list[Any]], Any]


@functools.cache
def _routines(are_inline: bool) -> tuple[str, str]:
    """The text and the key of a module. Only quick code links to that of the inline ones."""
    shared = [each for each in ROUTINES.values() if each.is_inline == are_inline]
    text = "\n".join([HEADING, *linked_text(shared, (), exported=shared)])
    return text, f"object routines {hashlib.sha256(text.encode()).hexdigest()}"


@symbols.resolves("object_routine")
def _routine(name: str, use_disk_cache: bool) -> int:
    text, key = _routines(ROUTINES[name].is_inline)
    return code.shared_module(lambda: text, key, use_disk_cache).address(f"object_routine.{name}")


@symbols.resolves("address")
def _address(name: str, use_disk_cache: bool) -> int:
    return ADDRESSES[name]


class _Stack(threading.local):
    """`end` is the lowest address at which native code still makes calls of its own.

    Where the system does not tell, it is negative: so many bytes from where the code is entered.
    """

    def __init__(self) -> None:
        self.end = -_GUESSED_STACK
        self.exits = 0  # How many are being made up for, one inside the other.
        with contextlib.suppress(AttributeError, OSError, TypeError):
            library, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(256)
            start, size = ctypes.c_size_t(), ctypes.c_size_t()
            if not library.pthread_getattr_np(ctypes.c_ulong(threading.get_ident()), attributes):
                library.pthread_attr_getstack(attributes, ctypes.byref(start), ctypes.byref(size))
                library.pthread_attr_destroy(attributes)
                self.end = start.value + min(size.value // 2, _MOST_SPARE)


stack = _Stack()


class _Linked:
    """Machine code, and its record."""

    def __init__(self, module: Module, on_exit: OnExit, is_quick: bool, is_cached: bool) -> None:
        self.is_quick, self._on_exit = is_quick, on_exit
        self._record = (ctypes.c_int64 * control.RECORD_WORDS)()
        self._record[control.ON_EXIT // 8] = id(on_exit)
        # In place of the watches, a word that never has this value.
        self._failing = (ctypes.c_int64 * 3)(ctypes.addressof(self._record), 0, 1)
        self.stop()
        text, budget = module.text(is_quick=is_quick), Budget(config.compile_time_limit)
        addresses = module.addresses | {"unit.record": ctypes.addressof(self._record)}
        self.code = code.compile_module(text, _key(text), is_cached, budget, addresses)

    def watch(self, words: Collection[Word]) -> None:
        watched = (ctypes.c_int64 * (3 * len(words)))(*[part for word in words for part in word])
        self._point_to(watched)
        self._watched = watched

    def stop(self) -> None:
        """The code declines calls, and leaves at its next safepoint, until it has watches again."""
        self._point_to(self._failing)

    def _point_to(self, watched: ctypes.Array[ctypes.c_int64]) -> None:
        # In one step, since another thread may be running the code.
        self._record[: control.ON_EXIT // 8] = [-1, ctypes.addressof(watched), len(watched) // 3]


def _key(text: str) -> str:
    return f"object code {hashlib.sha256(text.encode()).hexdigest()}"


class Native:
    enter: Callable[..., Any]
    trace: Trace
    key: Any  # What it was compiled for.
    is_call: bool  # It starts a function, rather than taking over running frames.
    header: tuple[Profile, int]  # Where those stand.

    def __init__(self, module: Module, profiles: Profiles, began: float, is_cached: bool) -> None:
        builder = module.builder
        self.module, self.exits = module, builder.exits
        self.bets = {cause: (site, site.stamp()) for site, cause in builder.bets.items()}
        self.stamp = profiles.stamp()
        self.is_valid = True
        self.failures = collections.Counter[int]()  # By cause.
        self.taken = collections.Counter[int]()  # By exit.
        self.lost = 0  # Instructions that were interpreted after its exits.
        self.seconds, self.since = time.perf_counter() - began, time.perf_counter()
        self.version, self.problem = 1, ""
        self.task: Task | None = None  # It will optimise quick code.
        self._profiles, self._is_cached = profiles, is_cached
        self._linked: list[_Linked] = []  # The last is the best. Others may still be running.
        self._in_use: _Linked | None = None
        self._words: dict[object, list[Word]] = {}
        self._renewals = collections.Counter[object]()

    @property
    def code(self) -> code.Code:
        return self._linked[-1].code

    @property
    def is_quick(self) -> bool:
        return self._linked[-1].is_quick

    def is_stored(self) -> bool:
        """Whether its optimised code can be had without LLVM."""
        return code.is_stored(_key(self.module.text(is_quick=False)), self._is_cached)

    def link(self, on_exit: OnExit, *, is_quick: bool) -> None:
        """It may be called again, on any thread. The earlier code then stops, for `upgrade`."""
        began = time.perf_counter()
        self._linked.append(_Linked(self.module, on_exit, is_quick, self._is_cached))
        self._linked[0].stop()
        self.seconds += time.perf_counter() - began

    def upgrade(self) -> bool:
        """Take its best code into use, unless it is. `renew` must follow."""
        if (best := self._linked[-1]) is self._in_use:
            return False
        self._in_use, self.enter = best, best.code.builtin("enter")
        self.since = time.perf_counter()
        return True

    def renew(self) -> None:
        """Look whether its assumptions hold, and tell its code where to see that they still do."""
        words: dict[Word, None] = {}
        profiles, linked = self._profiles, self._in_use
        assert linked is not None
        for key, watch in self.module.builder.watches.items() if self.is_valid else ():
            found = None if key in profiles.stored else watch.words()
            if found and found != self._words.setdefault(key, found):
                self._renewals[key] += 1
                self._words[key] = found
            if found is None or self._renewals[key] > _MOST_RENEWALS:
                profiles.note_change(key, is_restless=found is not None)
                self.is_valid, self.problem = False, watch.source
                break
            words.update(dict.fromkeys(found))
        if self.is_valid:
            linked.watch(words)
        if not self.is_valid or linked is not self._linked[-1]:
            linked.stop()
