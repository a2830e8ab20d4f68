"""A program with its calls and settings, and how a seed decides them all."""

import ast
import contextlib
import io
import random
import re
import warnings
from dataclasses import dataclass, replace

import numpy as np

import tracelab
from tests.fuzz.loop_programs import control
from tests.fuzz.loop_programs.arguments import Call, arguments, draw_calls
from tests.fuzz.loop_programs.audit import Audit, UnfitError
from tests.fuzz.loop_programs.writer import Writer
from tracelab.backend.abi.thresholds import LOWERED
from tracelab.backend.passes.pipeline import optional_passes

GLOBALS = {"np": np, "tracelab": tracelab, "__name__": "generated"}
_LOWERED, _OPTIMISED, _VERIFIED = 0.6, 0.05, 0.2  # The shares of programs with those settings.
_DTYPES = ("f8",) * 12 + ("i8",) * 4 + ("f4", "f4", "i4", "i1", "u1", "c16")
_LONGEST = 110  # Nodes of syntax. Compiling takes longer than in proportion.


@dataclass(frozen=True)
class Case:
    source: str
    calls: tuple[Call, ...]
    dynamic: bool | None = None
    lowered: tuple[str, ...] = ()  # The size thresholds that are.
    skipped: tuple[str, ...] = ()  # Passes.
    optimised: bool = False  # Whether LLVM runs as shipped, or only emits code.
    verified: bool = False  # Whether the verifier follows each pass.
    always: bool = False  # Whether the smallest runs of nodes become kernels too.
    breaks: tuple[float, ...] = ()  # Forced at instructions, as fractions of the program's length.
    moves: int | None = None  # In the background: the seed for when code moves to its kernels.

    @property
    def parameters(self):
        return [each.arg for each in ast.parse(self.source).body[-1].args.args]


def draw(seed):
    def chosen(name, share):
        """A draw of its own, so that a new threshold or pass leaves the seed's program as it is."""
        return random.Random(f"{seed} {name}").random() < share

    rng = random.Random(seed)
    # Some alone, because one method may keep another from being reached.
    share = rng.choice((1.0, 0.6, 0.4)) * (rng.random() < _LOWERED)
    lowered = tuple(name for name in LOWERED if chosen(name, share))
    large = not lowered and rng.random() < 0.4
    settings = {
        "dynamic": rng.choice((None, True, True)),
        "lowered": lowered,
        "skipped": tuple(x for x in optional_passes() if chosen(x, 0.3) and chosen("some", 0.15)),
        "optimised": rng.random() < _OPTIMISED,
        "verified": rng.random() < _VERIFIED,
        "always": rng.random() < 0.5,
        "breaks": (round(rng.random(), 3),) * (rng.random() < 0.04),
    }
    while True:
        square, dtype = rng.random() < 0.3, rng.choice(_DTYPES)
        case = Case(control.function(Writer(rng, square, dtype[0] in "iu")), (), **settings)
        if dtype == "c16" and re.search(r"abs|sign|rint|floor|/", case.source):
            continue  # Their last digits may differ.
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
    names, endings = case.parameters, []
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        audit = Audit(case.source, GLOBALS)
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
