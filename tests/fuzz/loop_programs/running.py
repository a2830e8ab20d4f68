"""Runs one case plainly and compiled, and says how the two differ."""

import contextlib
import traceback
from typing import NamedTuple

import tracelab
from tests.fuzz import hooks
from tests.fuzz.loop_programs.cases import GLOBALS
from tests.fuzz.loop_programs.observation import FILE, first_difference, observe
from tests.fuzz.program_checks import breaking_at, instructions_at


class Fault(NamedTuple):
    kind: str  # What shrinking keeps the same.
    text: str

    def __str__(self):
        return f"{self.kind}: {self.text}"


class Verdict(NamedTuple):
    fault: Fault | None
    reached: frozenset[str] = frozenset()


def run(case):
    with contextlib.ExitStack() as stack:
        reached = stack.enter_context(hooks.watching())
        reached.add("thresholds lowered" if case.lowered else "thresholds as shipped")
        reached.add("LLVM as shipped" if case.optimised else "LLVM without passes")
        stack.enter_context(hooks.lowered(case.lowered))
        stack.enter_context(hooks.skipping(case.skipped))
        if case.verified:
            reached.add("verified after each pass")
        else:
            stack.enter_context(hooks.unverified())
        if not case.optimised:
            stack.enter_context(hooks.unoptimised())
        if case.moves is not None:
            stack.enter_context(hooks.moving(case.moves, reached))
        try:
            fault = _compare(case, reached)
        except tracelab.TracelabError as error:
            cause = error.__cause__ or error
            entries = traceback.extract_tb(cause.__traceback__)[-4:]
            kind = f"{type(cause).__name__} in {entries[-1].name}"
            fault = Fault(kind, f"{error}\n{''.join(traceback.format_list(entries))}")
    return Verdict(fault, frozenset(reached))


def _compare(case, reached):
    code, names = compile(case.source, FILE, "exec"), case.parameters
    theirs, ours = dict(GLOBALS), dict(GLOBALS)
    exec(code, theirs)
    exec(code, ours)
    backend = hooks.native_backend(reached, case.always, in_background=case.moves is not None)
    compiled = tracelab.jit(ours["f"], backend=backend, dynamic=case.dynamic)
    if case.moves is not None and case.moves % 2:
        hooks.postpone_traces(compiled, case.moves)
    with breaking_at(instructions_at(code, case.breaks)):
        for number, call in enumerate(case.calls):
            want = observe(theirs["f"], call, names)
            if dict(want)["exception"]:
                reached.add("raised an exception")
            if found := first_difference(want, observe(compiled, call, names)):
                aspect, text = found
                return Fault(aspect.partition(" of ")[0], f"call {number}, {aspect}\n{text}")
    if any("traced after" in n.text for trace in compiled.session.traces for n in trace.notes):
        reached.add("traced at a loop")
    if any(trace.breaks for trace in compiled.session.traces):
        reached.add("graph break")
    return None
