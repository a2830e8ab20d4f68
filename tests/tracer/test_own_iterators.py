"""The builtin lazy iterators make just the calls that CPython makes of what they go over."""

import copy
import itertools

import pytest

import tracelab
from tracelab.tracer.state import break_kinds


class Epochs:
    """As a loader that shuffles, it gives other items after each `iter`."""

    def __init__(self):
        self.epoch = self.taken = 0

    def __iter__(self):
        self.epoch, self.taken = self.epoch + 1, 0
        return self

    def __next__(self):
        if self.taken == 3:
            self.taken = 0
            raise StopIteration
        self.taken += 1
        return 10 * self.epoch + self.taken


LAZY = {
    "enumerate": enumerate,
    "filter": lambda items: filter(None, items),
    "accumulate": itertools.accumulate,
    "pairwise": itertools.pairwise,
    "cycle": itertools.cycle,
    "takewhile": lambda items: itertools.takewhile(bool, items),
    "zip_longest": lambda items: itertools.zip_longest(items, range(5)),
}
if hasattr(itertools, "batched"):
    LAZY["batched"] = lambda items: itertools.batched(items, 3)


@pytest.mark.parametrize("lazy", LAZY.values(), ids=list(LAZY))
def test_an_iterator_is_started_once_and_left_at_its_end(lazy):
    def take(items):
        return list(itertools.islice(lazy(items), 8)), items.epoch

    assert tracelab.jit(take, backend="eager", fullgraph=True)(Epochs()) == take(Epochs())


@pytest.mark.parametrize("lazy", [enumerate, lambda items: map(abs, filter(None, items))])
def test_an_iterator_that_has_more_after_its_end(lazy):
    def twice(items):
        made = lazy(items)
        return list(made), list(made)

    compiled = tracelab.jit(twice, backend="eager")
    assert compiled(Epochs()) == twice(Epochs())
    assert compiled.session.traces[0].breaks[0].code == break_kinds.GENERATOR.code


def grows_in_the_loop(x, y):
    for p, _ in zip(x, y, strict=True):
        if p == 1:
            x.append(0.0)


def grows_after_a_break(x, y):
    for p, _ in zip(x, y, strict=True):
        if p == 1:
            tracelab.graph_break()
            y.append(0.0)


def shrinks_before_the_loop(x, y):
    pairs = zip(x, y, strict=True)
    x.pop()
    return sum(p * q for p, q in pairs)


@pytest.mark.parametrize("length", [3, 100])
@pytest.mark.parametrize("run", [grows_in_the_loop, grows_after_a_break, shrinks_before_the_loop])
def test_a_strict_zip_of_lists_that_change(run, length):
    items = [float(each) for each in range(length)]
    outcomes = []
    for function in (run, tracelab.jit(run, backend="eager")):
        lists = copy.copy(items), copy.copy(items)
        with pytest.raises(ValueError, match="zip") as caught:
            function(*lists)
        outcomes.append((str(caught.value), lists))
    assert outcomes[0] == outcomes[1]
    assert function.session.traces[0].entry


def test_a_strict_zip_of_lists_is_rolled():
    def dot(x, y):
        total = 0.0
        for p, q in zip(x, y, strict=True):
            total += p * q
        return total

    items = [float(each) for each in range(100)]
    compiled = tracelab.jit(dot, backend="eager", fullgraph=True)
    assert compiled(items, items[::-1]) == dot(items, items[::-1])
    assert "for" in {node.op for node in compiled.session.traces[0].nodes}
