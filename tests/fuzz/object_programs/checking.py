"""Compares a generated program under the object compiler with the same program in CPython."""

import contextlib
import gc
import signal
import warnings

from tests.fuzz.object_programs.writer import write
from tests.objects.harness import eager, forced_exits, on_objects, quick


class EndlessError(BaseException):
    """A program can go over a list that it makes grow."""


@contextlib.contextmanager
def _limited(seconds):
    def end(*_):
        raise EndlessError

    earlier = signal.signal(signal.SIGVTALRM, end)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)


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

    It raises `EndlessError` for a program that takes long in CPython. LLVM's passes triple the
    time, so they get one program in twenty at once, and one midway.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)
        code = compile(write(seed), f"<program {seed}>", "exec")
    gc.disable()  # When a collection finalises a cycle is no part of the behaviour.
    try:
        with _limited(0.2):
            want, _ = _observe(code, lambda main: main)
        level = quick() if seed % 20 else contextlib.nullcontext()
        try:
            with _limited(60), eager(1500), level, forced_exits(seed, share=0.05 * (seed % 3)):
                got, main = _observe(code, on_objects, is_optimised_midway=seed % 20 == 1)
        except EndlessError:
            return "it does not end", 0
    finally:
        gc.enable()
    pairs = zip([*want, "the end"], [*got, "the end"], strict=False)
    difference = next((f"want {a:.400}\ngot  {b:.400}" for a, b in pairs if a != b), None)
    return difference, sum(trace.calls for trace in main.session.traces)
