"""Gives the memory of dead temporaries to later ones, and frees it when there are none.

Temporaries of about one size share a pool of slots. An allocation takes the first slot that no
live pointer holds. Where loops and branches do not pass the pointers on, that is known here.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tracelab.backend.abi.thresholds import thresholds
from tracelab.backend.loops.bounds import guess
from tracelab.backend.loops.effects import effects_of, own_effects
from tracelab.backend.loops.expr import POINTER, Var, product
from tracelab.backend.loops.statements import (
    Allocate,
    Body,
    For,
    If,
    Jump,
    Leave,
    Let,
    Line,
    Release,
    Statement,
    Storage,
    While,
    replace_each,
    statements,
)

_MOST_SHARED = 8  # Live temporaries in a pool whose slots are chosen at run time.

Pointers = frozenset[Var]


def reuse_buffers(body: Body) -> bool:
    sites = {
        each.buffer.pointer: each
        for each in statements(body)
        if isinstance(each, Allocate) and each.storage is Storage.SCRATCH
    }
    if not sites:
        return False
    memory = _Memory(body, frozenset(sites))
    pools = _pools(sites, memory)

    def pooled(statement: Statement, _: object) -> Body | None:
        if not (isinstance(statement, Allocate) and statement.buffer.pointer in pools):
            return None
        pool = pools[statement.buffer.pointer]
        live = memory.live_after[statement] - {statement.buffer.pointer}
        held = [var for var in live if any(pools.get(site) is pool for site in memory.sites[var])]
        avoid = tuple(sorted(held, key=lambda var: var.serial))
        return [dataclasses.replace(statement, pool=pool, avoid=avoid)]

    released = _release(body, sites, pools, memory)
    replace_each(body, pooled)
    return released or any(site is not pool for site, pool in pools.items())


class _Jumps(NamedTuple):
    """What is live where `continue` and `break` lead."""

    again: Pointers
    out: Pointers


class _Memory:
    """Which pointers may hold the scratch memory of which sites, and where each is live."""

    def __init__(self, body: Body, scratch: Pointers) -> None:
        self.sites: dict[Var, Pointers] = defaultdict(frozenset, {x: x.free for x in scratch})
        self.carried: set[Var] = set()  # Sites whose memory a loop or a branch passes on.
        self.untracked: set[Var] = set()  # Those of which it passes on a part.
        self.live_after: dict[Statement, Pointers] = {}
        self._wholes: dict[Var, Pointers] = {}  # Of the pointers into the middle of some memory.
        lets = [x for x in statements(body) if isinstance(x, Let) and x.var.type == POINTER]
        while any([self._flow(let) for let in lets]):  # noqa: C419 - all must run
            pass
        self._live(body, frozenset(), _Jumps(frozenset(), frozenset()))

    def _flow(self, let: Let) -> bool:
        sources = self._starts(effects_of(let).uses)
        sites = frozenset[Var]().union(*[self.sites[source] for source in sources])
        is_copy = isinstance(let.value, Var) and let.value not in self._wholes
        if let.var.volatile:
            (self.carried if is_copy else self.untracked).update(sites)
        elif not is_copy:
            self._wholes[let.var] = sources
        grown = not sites <= self.sites[let.var]
        self.sites[let.var] |= sites
        return grown

    def _starts(self, variables: Pointers) -> Pointers:
        """The pointers that keep alive the scratch memory that these variables reach."""
        pointers = [var for var in variables if self.sites.get(var)]
        return frozenset[Var]().union(*[self._wholes.get(var, var.free) for var in pointers])

    def _live(self, body: Body, live: Pointers, jumps: _Jumps) -> Pointers:
        for statement in reversed(body):
            own = own_effects(statement) if statement.blocks() else effects_of(statement)
            needed = self._starts(_needed(statement, own.uses))
            # An allocation can fail after it has freed its slot, so it spares what it would save.
            self.live_after[statement] = live | needed if isinstance(statement, Allocate) else live
            if isinstance(statement, Jump):
                live = jumps[statement.out]
            elif isinstance(statement, If):
                then, otherwise = (self._live(arm, live, jumps) for arm in statement.blocks())
                live = then | otherwise
            elif blocks := statement.blocks():
                head, after = None, live
                while head != live:
                    head = live
                    live = head | self._live(blocks[0], head, _Jumps(head, after))
            elif isinstance(statement, Leave):
                live = frozenset()
            live = (live - own.assigns) | needed
        return live


def _needed(statement: Statement, uses: Pointers) -> Pointers:
    """An allocation only compares the pointers that it avoids. A loop's exit is its safepoint's."""
    if isinstance(statement, Allocate):
        words = statement.exit.words if statement.exit else ()
        return frozenset[Var]().union(*[word.free for word in words])
    return frozenset() if isinstance(statement, For | While) else uses


def _pools(sites: dict[Var, Allocate], memory: _Memory) -> dict[Var, Var]:
    """The first site of its pool, for each site."""
    clashes: dict[Var, set[Var]] = defaultdict(set)
    for site, statement in sites.items():
        for pointer in memory.live_after[statement] - {site}:
            for other in memory.sites[pointer]:
                clashes[site].add(other)
                clashes[other].add(site)
    pools: dict[Var, Var] = {}
    by_size: dict[int, list[list[Var]]] = defaultdict(list)
    for site, statement in sites.items():
        if site in memory.untracked:
            continue
        size = guess(product(statement.buffer.shape)) * statement.buffer.type.dtype.itemsize
        candidates = by_size[(size * 3 // 2).bit_length()]
        for members in candidates:
            clashing = len(clashes[site].intersection(members))
            # Choosing a slot takes some nanoseconds, which only large temporaries make up for.
            chosen = size >= thresholds.shared_bytes and memory.carried & {site, *members}
            if not clashing or (chosen and clashing < _MOST_SHARED):
                break
        else:
            candidates.append(members := [])
        members.append(site)
        pools[site] = members[0]
    return pools


def _release(
    body: Body, sites: dict[Var, Allocate], pools: dict[Var, Var], memory: _Memory
) -> bool:
    """Outside loops, free each pool that is dead, unless the next allocation is from it."""
    out: Body = []
    held: dict[Var, Allocate] = {}  # The latest allocation from each pool that has memory.
    released = False
    for place, statement in enumerate(body):
        out.append(statement)
        held |= {pools[site]: sites[site] for site in _allocated([statement]) if site in pools}
        live = {pools.get(site) for x in memory.live_after[statement] for site in memory.sites[x]}
        if not (dead := [pool for pool in held if pool not in live]):
            continue
        following = next(_allocated(body[place + 1 :]), None)
        rest = [each for each in body[place + 1 :] if not isinstance(each, Line)]
        for pool in dead if len(rest) > 1 else ():
            if following is None or pools.get(following) is not pool:
                out.append(Release(held.pop(pool).buffer))
                released = True
    body[:] = out
    return released


def _allocated(body: Body) -> Iterator[Var]:
    for each in statements(body):
        if isinstance(each, Allocate) and each.storage is not Storage.STACK:
            yield each.buffer.pointer
