"""What compiled object code must keep of CPython's behaviour, beyond its results."""

import collections
import gc
import signal
import sys
import threading
import traceback
import warnings
from unittest import mock

import pytest

from tests.objects.harness import eager, hot, object_traces, on_objects, outcome, work_of
from tracelab import collector, policy


@pytest.fixture(autouse=True)
def _compile_early():
    with eager():
        yield


def depth(n, table):
    return table[0] if n == 0 else depth(n - 1, table) + 1


def test_recursion_has_pythons_tracebacks_and_limit():
    compiled = hot(depth, 100, {0: 1})
    assert work_of(compiled)["native call of `depth`"]
    assert outcome(compiled, 5, {}) == outcome(depth, 5, {})
    room = sys.getrecursionlimit() - len(traceback.extract_stack())
    assert compiled(room - 30, {0: 0}) == room - 30
    with pytest.raises(RecursionError):
        compiled(room + 30, {0: 0})

    limit, results = sys.getrecursionlimit(), []
    sys.setrecursionlimit(400_000)
    threading.stack_size(256 << 10)
    try:
        thread = threading.Thread(target=lambda: results.append(compiled(300_000, {0: 0})))
        thread.start()
        thread.join()
    finally:
        threading.stack_size(0)
        sys.setrecursionlimit(limit)
    assert results == [300_000]


def test_a_recursion_that_leaves_native_code_at_each_level_has_its_whole_limit():
    def climb(n, kinds):
        first = len(kinds[n])  # Each level comes to another class.
        return first + (climb(n - 1, kinds) if n else 0)

    room = sys.getrecursionlimit() - len(traceback.extract_stack()) - 30
    compiled = hot(climb, 100, ["a"] * 101)
    with mock.patch.object(policy, "has_lost_enough", lambda *_: False):
        assert compiled(room, [(0,)] * (room + 1)) == room + 1
        with pytest.raises(RecursionError):
            compiled(room + 60, [(0,)] * (room + 61))


class Box:
    def __init__(self, content):
        self.content = content


def churn(items, index):
    table, queue = {}, collections.deque(maxlen=2)
    for k, item in enumerate(items):
        table[k % 2, item] = Box([item, k * 1000.5])
        queue.append((item, f"{k}", k << 70))
    return max(len(box.content) for box in table.values()) + len(items[index])


def test_reference_counts_and_memory_stay_flat():
    items = ["first", frozenset([2.5]), ("third",)]
    compiled = on_objects(churn)

    def calls(count):
        for k in range(count):
            try:  # noqa: SIM105
                compiled(items, 7 if k % 500 == 0 else 0)
            except IndexError:
                pass

    for _ in range(20):
        outcome(compiled, items, 7)
    calls(3000)
    watched = [items, *items, Box, 2]
    gc.collect()
    before, blocks = [*map(sys.getrefcount, watched)], sys.getallocatedblocks()
    calls(100_000)
    gc.collect()
    assert sys.getallocatedblocks() - blocks < 1000
    after = [*map(sys.getrefcount, watched)]
    assert after[:-1] == before[:-1]
    assert abs(after[-1] - before[-1]) < 100
    assert sum(trace.calls for trace in object_traces(compiled)) > 99_000


def spin(flags, log):
    count = 0
    try:
        while not flags:
            count += 1
            if count == log[0]:
                return count
    finally:
        log.append("left")
    return -1


def test_a_loop_hears_ctrl_c_and_other_threads():
    compiled, flags = hot(spin, [], [500]), []
    timer = threading.Timer(0.02, flags.append, [True])
    timer.start()
    assert compiled(flags, [0]) == -1

    log, handler = [0], signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            compiled([], log)
    finally:
        signal.signal(signal.SIGALRM, handler)
    assert log == [0, "left"]


RATE = 2


def scaled(x):
    return x * RATE


def meddled_with(count, meddle):
    box, total = Box(1), 0
    for k in range(count):
        total += scaled(k) + box.content + len(meddle(k, box) or "ab")
    return total


def test_changes_to_globals_functions_and_classes_are_seen_at_once(monkeypatch):
    changes = {
        200: "monkeypatch.setitem(globals(), 'RATE', 3.5)",
        210: "monkeypatch.setattr(scaled, '__code__', (lambda x: -x).__code__)",
        220: "monkeypatch.setitem(globals(), 'len', lambda text: 7)",
        230: "monkeypatch.setattr(Box, 'content', property(lambda _: 9), raising=False)",
    }

    def meddle(k, box):
        eval(changes.get(k, "0"), globals(), {"monkeypatch": monkeypatch})

    want = meddled_with(300, meddle)
    monkeypatch.undo()
    compiled = hot(meddled_with, 150, meddle)
    assert compiled(300, meddle) == want


def shrink(table, count):
    for _ in range(count):
        for key in table:
            if table[key] < 0:
                del table[key]
    return len(table)


def test_a_dict_that_changes_during_iteration_raises():
    compiled = hot(shrink, {1: 1, 2: 2}, 50)
    assert outcome(compiled, {1: -1, 2: 2}, 1) == outcome(shrink, {1: -1, 2: 2}, 1)


def complain():
    warnings.warn("late", stacklevel=2)


def peek():
    return sys._getframe(1).f_locals["secret"]


def inspected(count):
    found = 0
    for k in range(count):
        secret = k * 2  # noqa: F841
        complain()
        if k % 100 == 99:
            found += peek()
    return found


def test_callees_see_their_caller():
    def observe(function):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            return function(300), {(each.filename, each.lineno) for each in caught}

    compiled = on_objects(inspected)
    assert observe(compiled) == observe(compiled) == observe(inspected)
    assert object_traces(compiled)


def test_a_trace_function_sees_every_line():
    compiled, lines = hot(depth, 100, {0: 1}), []

    def trace(frame, event, _):
        lines.extend([event] * (frame.f_code is depth.__code__ and event == "line"))
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        compiled(3, {0: 1})
    finally:
        sys.settrace(earlier)
    assert len(lines) == 4


def rotate(row, count):
    for k in range(count):
        row[1 : k % 4] = row[k % 3 :: -1][: max(k % 4 - 1, 0)]
    return sum((Box(item).content * 2 for item in row), start=0), sum(Box(v).content for v in row)


def test_slices_are_assigned_and_generators_inlined():
    compiled = hot(rotate, list(range(60)), 50)
    assert compiled(list(range(70)), 90) == rotate(list(range(70)), 90)
    assert work_of(compiled)["assign to a slice of a list"]
    assert work_of(compiled)["`<genexpr>` is inlined"]


def mixer(state, count, modulus):
    for k in range(count):
        state = (state * 0xBF58476D1CE4E5B9 + k) % 2**64
        state ^= (-state * 12345) % modulus
    return state


def test_ints_pass_64_bits_and_then_any_width():
    compiled = hot(mixer, 7, 100, 2**61 - 1)
    assert all(work_of(compiled).values())
    for arguments in [(2**64 - 1, 500, 3), (-5, 500, 2**63 - 1), (3**99, 500, 7**50), (1, 9, -3)]:
        assert compiled(*arguments) == mixer(*arguments)


class Circle:
    def area(self, size):
        return 3 * size


class Square:
    def area(self, size):
        return 4 * size


def test_methods_of_several_classes_are_inlined_when_their_arguments_branch():
    def clipped(n):
        return n if n % 3 else 1

    def areas(shapes):
        return sum(shape.area(clipped(n)) for n, shape in enumerate(shapes))

    shapes = [Circle(), Square()] * 100
    compiled = hot(areas, shapes)
    assert compiled(shapes) == areas(shapes)
    assert [work for work, is_native in work_of(compiled).items() if not is_native] == []


def test_a_native_handler_sees_no_frames_of_the_interpreter():
    def halve(n, seen):
        return seen[n] if n > 400 else halve(n + 100, seen)

    def names(keys):
        found = set()
        for key in keys:
            try:
                halve(key, {})
            except KeyError as error:
                found.update(frame.f_code.co_name for frame, _ in walk(error.__traceback__))
        return found

    walk, keys = traceback.walk_tb, [*range(100)]
    compiled = hot(names, keys)
    assert compiled([*keys, 0.5]) == {"names", "halve"}


def test_short_lists_are_reused_without_a_trace():
    class Mortal:
        def __del__(self):
            log.append(len(log))

    def slices(row, rounds):
        kept = []
        for n in range(rounds):
            part, pair = row[: n % 9], [n, Mortal()]
            kept += [part] * (n % 7 == 0)
            del pair
            log.append(-1)
        return kept

    log, row = [], [*range(300, 309)]
    want, history = slices(row, 500), log[:]
    compiled = hot(slices, row, 500)
    log.clear()
    got = compiled(row, 500)
    assert (got, log) == (want, history)
    assert [*map(sys.getsizeof, got)] == [*map(sys.getsizeof, want)]
    assert all(map(gc.is_tracked, got))


def test_collections_are_rarer_only_while_many_objects_are_being_made():
    def boxes(count, thresholds):
        made = []
        for n in range(count):
            made.append([n])
            if n % 10_000 == 0:
                thresholds.add(gc.get_threshold()[0])
        return len(made)

    usual, seen = gc.get_threshold(), set()
    compiled = hot(boxes, 20_001, set())
    with mock.patch.object(collector, "_BRISK", 1):
        assert compiled(1_000_000, seen) == 1_000_000
        assert max(seen) > usual[0]
        assert gc.get_threshold() == usual
        try:
            gc.set_threshold(900)  # The user's own choice stays.
            compiled(200_000, seen := set())
            assert seen == {900}
        finally:
            gc.set_threshold(*usual)
