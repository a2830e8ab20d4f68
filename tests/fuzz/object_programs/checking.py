"""Compares a generated program under the object compiler with the same program in CPython."""

import contextlib
import gc
import warnings

from tests.fuzz.object_programs.writer import write
from tests.objects.harness import eager, forced_exits, on_objects, quick


def _shown(value):
    try:
        return repr(value)
    except AttributeError as error:  # The program has deleted what `__repr__` shows.
        return str(error)


def _observe(code, wrap, is_optimised_midway=False):
    namespace = {"__name__": "generated"}
    exec(code, namespace)
    main, seen = wrap(namespace["main"]), []
    for argument in (5, 6, 700, 5):
        if argument == 700 and is_optimised_midway:
            main.session.wait()
        seen += map(_shown, main(argument))
        seen += map(repr, namespace["LOG"])
        namespace["LOG"].clear()
    seen.append(repr((namespace["COUNT"], namespace["memo"].cache_info())))
    return seen, main


def check(seed):
    """Gives the first difference or None, and how many calls native code took.

    LLVM's passes triple the time. So they get one program in ten at once, and one midway.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)
        code = compile(write(seed), f"<program {seed}>", "exec")
    gc.disable()  # When a collection finalises a cycle is no part of the behaviour.
    try:
        want, _ = _observe(code, lambda main: main)
        level = quick() if seed % 10 else contextlib.nullcontext()
        with eager(1500), level, forced_exits(seed, share=0.05 * (seed % 3)):
            got, main = _observe(code, on_objects, is_optimised_midway=seed % 10 == 1)
    finally:
        gc.enable()
    pairs = zip([*want, "the end"], [*got, "the end"], strict=False)
    difference = next((f"want {a:.400}\ngot  {b:.400}" for a, b in pairs if a != b), None)
    return difference, sum(trace.calls for trace in main.session.traces)
