"""Compares a generated program under the object compiler with the same program in CPython."""

import gc
import warnings

from tests.fuzz.object_programs.writer import write
from tests.objects.harness import eager, forced_exits, object_traces, on_objects


def _observe(code, wrap):
    namespace = {"__name__": "generated"}
    exec(code, namespace)
    main, seen = wrap(namespace["main"]), []
    for argument in (5, 6, 700, 5):
        seen.append(repr(main(argument)))
        seen += map(repr, namespace["LOG"])
        namespace["LOG"].clear()
    seen.append(repr((namespace["COUNT"], namespace["memo"].cache_info())))
    return seen, main


def check(seed):
    """Gives the first difference or None, and how many calls native code took."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)
        code = compile(write(seed), f"<program {seed}>", "exec")
    gc.disable()  # When a collection finalises a cycle is no part of the behaviour.
    try:
        want, _ = _observe(code, lambda main: main)
        with eager(1500), forced_exits(seed, share=0.05 * (seed % 3)):
            got, main = _observe(code, on_objects)
    finally:
        gc.enable()
    pairs = zip([*want, "the end"], [*got, "the end"], strict=False)
    difference = next((f"want {a:.400}\ngot  {b:.400}" for a, b in pairs if a != b), None)
    return difference, sum(trace.calls for trace in object_traces(main))
