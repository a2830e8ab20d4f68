"""Differential checks of resume code. A mistake there crashes, so each runs as a script."""

import contextlib
import itertools
import random
import sys
import traceback
import warnings

import resume_programs as programs

from tracelab.cpython import instructions as ins
from tracelab.cpython.decode import decode
from tracelab.cpython.instructions import NULL
from tracelab.cpython.resume import (
    PAUSED,
    FrameState,
    revive,
    run,
    swap_handled,
    traceback_entry,
)


def enter(function, *arguments):
    code = function.__code__
    slots = list(arguments[: code.co_argcount])
    closure = function.__closure__ or ()
    slots += [NULL] * (len(decode(code).slots) - len(slots) - len(closure))
    return FrameState(function, code, function.__globals__, 0, [], [*slots, *closure])


def places(error):
    return [
        (entry.name, entry.lineno, entry.end_lineno, entry.colno, entry.end_colno)
        for entry in traceback.extract_tb(error.__traceback__)
        if entry.filename == programs.__file__
    ]


def observe(execute, function):
    log = programs.Derived()
    try:
        outcome = execute(function, log)
    except Exception as error:
        outcome = repr(error), repr(error.__context__), places(error)
    assert sys.exception() is None
    return repr((outcome, log))


def plainly(function, log):
    return function(*[log][: function.__code__.co_argcount])


def in_regions(next_region, callers=()):
    def execute(function, log):
        frame = enter(function, log)
        for step in itertools.count():
            region = next_region(frame, step)
            if (result := run(frame, region, callers)) is not PAUSED:
                return result
            assert frame.index not in region

    return execute


def compare(execute, function):
    want, got = observe(plainly, function), observe(execute, function)
    assert want == got, f"{function.__name__}:\n{want}\n{got}"


def one(frame, _step=0):
    return frozenset({frame.index})


def check_single_steps():
    for function in programs.FUNCTIONS:
        compare(in_regions(one), function)


def check_random_regions():
    rng = random.Random(0)

    def scattered(frame, _):
        count = len(decode(frame.code).instructions)
        return frozenset({frame.index, *rng.sample(range(count), count * 9 // 10)})

    for function in programs.FUNCTIONS * 3:
        compare(in_regions(scattered), function)


def check_the_rest_from_every_step():
    for function in programs.FUNCTIONS:
        for switch in itertools.count():
            switched = []

            def region(frame, step, switch=switch, switched=switched):
                return one(frame) if step < switch else switched.append(True)

            compare(in_regions(region), function)
            if not switched:
                break


def check_extended_arguments():
    for size in (97, 700, 5000):

        def window(frame, _, size=size):
            return frozenset(range(frame.index, frame.index + size))

        compare(in_regions(window), programs.long_jumps)


def check_hot_code():
    """CPython specialises resume code that runs often, with assumptions about its neighbours."""
    for function in programs.FUNCTIONS * 70:
        compare(in_regions(lambda *_: None), function)
        compare(in_regions(one), function)


def check_throw():
    """Raising in place of an instruction that raises is the same as running it."""

    def execute(function, log):
        frame = enter(function, log)
        while True:
            ops = decode(frame.code).instructions[frame.index].ops
            error = None
            if ops == (ins.Raise(1),) and isinstance(frame.stack[-1], Exception):
                error = frame.stack.pop()
                thrown.append(error)
            if (result := run(frame, one(frame), throw=error)) is not PAUSED:
                return result

    thrown = []
    for function in programs.FUNCTIONS:
        compare(execute, function)
    assert len(thrown) >= 3

    error = KeyError()
    previous = swap_handled(ValueError())
    with contextlib.suppress(KeyError):
        run(enter(programs.loops, []), None, throw=error)
    assert isinstance(swap_handled(previous), ValueError)
    assert error.__context__ is None and sys.exception() is None
    assert [place[0] for place in places(error)] == ["loops"]


def at_first_call(function, *arguments):
    frame = enter(function, *arguments)
    while decode(frame.code).instructions[frame.index].opname != "CALL":
        run(frame, one(frame))
    return frame


def check_callers():
    def leaf():
        warnings.warn("look up", stacklevel=3)
        above = [frame for frame, _ in traceback.walk_stack(sys._getframe(1))][:2]
        return [(each.f_code.co_name, each.f_lineno, dict(each.f_locals)) for each in above]

    def middle(a):
        b = a + 1
        return leaf(), lambda: b

    def outer(c):
        return middle(c)

    callers = [at_first_call(outer, 1), at_first_call(middle, 1)]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert run(enter(leaf), None, callers) == outer(1)[0]
    assert len({(each.filename, each.lineno) for each in caught}) == 1
    for function in programs.FUNCTIONS:
        compare(in_regions(one, callers), function)


def check_generators():
    def drive(generator, log, actions):
        for action in actions:
            try:
                log.append(action(generator))
            except (StopIteration, KeyError, TypeError) as error:
                log.append((repr(error), places(error)))
            log.append((generator.gi_suspended, generator.gi_yieldfrom is None, sys.exception()))
        generator.close()

    def revived_after(count, log):
        frame, handled = enter(programs.generator, log), None
        run(frame, None)
        for done in range(count):
            frame.index += 1
            frame.stack.append(None)
            outside = swap_handled(handled)
            assert run(frame, None) is PAUSED, done
            handled = swap_handled(outside)
            frame.stack.pop()
        return revive(frame, "generator", "generator", started=count > 0, handled=handled)

    steps = [next, lambda g: g.send(5), lambda g: g.throw(KeyError(1)), lambda g: g.close()]
    for count, actions in itertools.product(range(6), itertools.product(steps, repeat=3)):
        want, got = [], []
        plain = programs.generator(want)
        for _ in range(count):
            next(plain)
        revived = revived_after(count, got)
        assert sorted(revived.gi_frame.f_locals) == sorted(plain.gi_frame.f_locals)
        drive(plain, want, actions)
        drive(revived, got, actions)
        assert want == got, f"{count}:\n{want}\n{got}"


def check_traceback_entries():
    for function in (programs.closures, programs.Derived.method, programs.generator):
        for each in decode(function.__code__).instructions:
            entry = traceback_entry(function.__code__, vars(programs), each.index, None)
            (shown,) = traceback.extract_tb(entry)
            assert (shown.name, shown.lineno) == (function.__name__, each.line)
            assert not entry.tb_frame.f_locals


def check_under_a_debugger():
    def tracer(frame, event, argument):
        if frame.f_code.co_filename == programs.__file__ and event == "line":
            lines.add(frame.f_lineno)
        return tracer

    lines = set()
    sys.settrace(tracer)
    for function in programs.FUNCTIONS:
        compare(in_regions(one), function)
        compare(in_regions(lambda *_: None), function)
    sys.settrace(None)
    assert lines


if __name__ == "__main__":
    globals()[f"check_{sys.argv[1]}"]()
