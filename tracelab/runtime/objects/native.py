"""One linked unit of object code, and the memory through which it talks to Python."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import hashlib
import threading
import time
from collections.abc import Callable
from typing import Any

from tracelab.backend.machine import code, symbols
from tracelab.backend.machine.budget import Budget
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


@functools.cache
def _routines() -> tuple[str, str]:
    shared = [each for each in ROUTINES.values() if not each.is_inline]
    text = "\n".join([HEADING, *linked_text(shared, (), defines_all=True)])
    return text, f"object routines {hashlib.sha256(text.encode()).hexdigest()}"


@symbols.resolves("object_routine")
def _routine(name: str, use_disk_cache: bool) -> int:
    text, key = _routines()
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
        with contextlib.suppress(AttributeError, OSError, TypeError):
            library, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(256)
            start, size = ctypes.c_size_t(), ctypes.c_size_t()
            if not library.pthread_getattr_np(ctypes.c_ulong(threading.get_ident()), attributes):
                library.pthread_attr_getstack(attributes, ctypes.byref(start), ctypes.byref(size))
                library.pthread_attr_destroy(attributes)
                self.end = start.value + min(size.value // 2, _MOST_SPARE)


stack = _Stack()


class Native:
    enter: Callable[..., Any]
    trace: Trace
    key: Any  # What it was compiled for.
    is_call: bool  # It starts a function, rather than taking over running frames.
    header: tuple[Profile, int]  # Where those stand.

    def __init__(self, module: Module, profiles: Profiles, began: float) -> None:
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
        self._profiles = profiles
        self._record = (ctypes.c_int64 * control.RECORD_WORDS)()
        self._words: dict[object, list[Word]] = {}
        self._renewals = collections.Counter[object]()

    def link(self, on_exit: Callable[[list[Any]], Any], use_disk_cache: bool) -> None:
        began, text = time.perf_counter(), self.module.text
        addresses = self.module.addresses | {"unit.record": ctypes.addressof(self._record)}
        key = f"object code {hashlib.sha256(text.encode()).hexdigest()}"
        budget = Budget(config.compile_time_limit)
        self.code = code.compile_module(text, key, use_disk_cache, budget, addresses)
        self._on_exit = on_exit
        self._record[control.ON_EXIT // 8] = id(on_exit)
        self.enter = self.code.builtin("enter")
        self.seconds += time.perf_counter() - began
        self.since = time.perf_counter()

    def renew(self) -> bool:
        """Look whether its assumptions hold, and tell its code where to see that they still do."""
        words: dict[Word, None] = {}
        profiles = self._profiles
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
        record = self._record
        if not self.is_valid:
            words = {(ctypes.addressof(record), 0, 1): None}
        watched = (ctypes.c_int64 * (3 * len(words)))(*[part for word in words for part in word])
        # In one step, since another thread may be running the code.
        record[: control.ON_EXIT // 8] = [-1, ctypes.addressof(watched), len(words)]
        self._watched = watched
        return self.is_valid
