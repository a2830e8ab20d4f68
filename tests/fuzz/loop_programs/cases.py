"""A program with its calls and settings, and how a seed decides them all."""

import ast
import contextlib
import io
import random
import warnings
from dataclasses import dataclass, replace

import numpy as np

import tracelab
from tests.fuzz.loop_programs import control
from tests.fuzz.loop_programs.arguments import Call, arguments, draw_calls
from tests.fuzz.loop_programs.audit import Audit, UnfitError
from tests.fuzz.loop_programs.writer import Writer
from tracelab.backend.thresholds import LOWERED

GLOBALS = {"np": np, "tracelab": tracelab, "__name__": "generated"}
_LOWERED, _OPTIMISED = 0.6, 0.05  # The shares of programs with those settings.
_LONGEST = 130  # Nodes of syntax. Compiling takes longer than in proportion.


@dataclass(frozen=True)
class Case:
    source: str
    calls: tuple[Call, ...]
    dynamic: bool | None = None
    lowered: tuple[str, ...] = ()  # The size thresholds that are.
    optimised: bool = False  # Whether LLVM runs as shipped, or only emits code.
    always: bool = False  # Whether the smallest runs of nodes become kernels too.
    breaks: tuple[float, ...] = ()  # Forced at instructions, as fractions of the program's length.

    @property
    def parameters(self):
        return [each.arg for each in ast.parse(self.source).body[-1].args.args]


def draw(seed):
    rng = random.Random(seed)
    # Some alone, because one method may keep another from being reached.
    share = rng.choice((1.0, 0.7, 0.4)) * (rng.random() < _LOWERED)
    lowered = tuple(name for name in LOWERED if random.Random(f"{seed} {name}").random() < share)
    large = not lowered and rng.random() < 0.4
    settings = {
        "dynamic": rng.choice((None, True)),
        "lowered": lowered,
        "optimised": rng.random() < _OPTIMISED,
        "always": rng.random() < 0.5,
        "breaks": (round(rng.random(), 3),) * (rng.random() < 0.04),
    }
    while True:
        square, dtype = rng.random() < 0.3, rng.choice(("f8",) * 6 + ("i8", "i8", "i4", "f4"))
        case = Case(control.function(Writer(rng, square, dtype[0] == "i")), (), **settings)
        if sum(isinstance(x, ast.expr) for x in ast.walk(ast.parse(case.source))) > _LONGEST:
            continue
        calls = draw_calls(rng, case.parameters, square, dtype, large)
        endings = audited(replace(case, calls=calls))
        fit = [
            (call, end) for call, end in zip(calls, endings, strict=True) if end is not UnfitError
        ]
        # A call that fails at once shows little, and one that mixes up types is the writer's slip.
        failed = [end for _, end in fit if end]
        if len(fit) < 2 or any(issubclass(end, TypeError | AttributeError) for end in failed):
            continue
        if len(failed) < len(fit) or rng.random() < 0.25:
            return replace(case, calls=tuple(call for call, _ in fit))


def audited(case):
    """For each call, the class of what it raises or None. That is `UnfitError` if it is unfit."""
    audit, names, endings = Audit(case.source, GLOBALS), case.parameters, []
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        for call in case.calls:
            given, _ = arguments(call, names)
            try:
                audit(*given)
                endings.append(None)
            except (UnfitError, SystemError):  # The second is a fault of NumPy's own.
                endings.append(UnfitError)
            except Exception as error:
                endings.append(type(error))
    return endings
