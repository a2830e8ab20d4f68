"""The evaluator, the passes and the printer, on graphs that are built directly."""

import contextlib
import operator
import warnings
import weakref

import numpy as np
import pytest

from tracelab.errors import InternalError
from tracelab.graph.builder import INT, Builder
from tracelab.graph.graph import Graph
from tracelab.graph.ir import UNDEFINED, Block, CallInfo, Failure, Op, Origin, SideExit
from tracelab.graph.passes import simplify
from tracelab.graph.types import ArrayType, ScalarType, Size
from tracelab.graph.verify import verify

F8 = np.dtype(float)
VECTOR = ArrayType(F8, (Size(),))
ALL = (slice(None),)
UFUNCS = {operator.add: np.add, operator.sub: np.subtract, operator.truediv: np.divide}


class Sketch(Builder):
    def __init__(self, *types):
        super().__init__()
        self.inputs = self.block.params = tuple(self.value(type) for type in types)
        self.exits = 0

    def ufunc(self, function, *args):
        attrs = {"ufunc": UFUNCS[function], "loop": (F8,) * 3, "operator": function}
        return self.emit(Op.UFUNC, args, VECTOR, **attrs)

    def python(self, function, *args, cls=int):
        return self.emit(Op.PYTHON, args, ScalarType(cls), function=function)

    def zeros(self):
        return self.emit(Op.FULL, ((4,), 0, None), VECTOR, order="C")

    def checkpoint(self, *values):
        self.exits += 1
        self.node(Op.CHECKPOINT, values, exit=self.exits)

    def increment(self, array, by=1.0):
        self.node(Op.STORE, (array, ALL, self.ufunc(operator.add, array, by)))

    @contextlib.contextmanager
    def inside(self, node, *types):
        outer, self.block = self.block, Block(tuple(self.value(type) for type in types))
        node.blocks += (self.block,)
        yield self.block.params
        self.block = outer

    def loop(self, trips, *initial, types=()):
        node = self.node(Op.FOR, (0, trips, 1, *initial), types)
        return node, self.inside(node, INT, *types)

    def finish(self, *results, labels=()):
        self.node(Op.RETURN, results)
        verify(self.block)
        simplify(self.block)
        verify(self.block)
        graph = Graph("f", self.block, labels)
        assert str(graph).startswith("def f(")
        assert {view.id for view in graph.nodes} >= {node.id for node in self.block.walk()}
        return graph


def checkpoints(graph):
    return [node.attrs["exit"] for node in graph.body.walk() if node.op is Op.CHECKPOINT]


def side_exit(graph, *inputs):
    with pytest.raises(SideExit) as caught:
        graph(*inputs)
    return caught.value


def test_source_is_nested_with_the_parentheses_that_it_needs():
    s = Sketch(VECTOR, VECTOR)
    a, b = s.inputs
    inner = s.ufunc(operator.sub, a, s.ufunc(operator.sub, b, -1.0))
    graph = s.finish(s.ufunc(operator.truediv, inner, 2), labels=["a", "x['); import os"])
    assert str(graph).splitlines()[1] == "    return ((a - (v1 - -1.0)) / 2,)"
    assert graph(np.ones(2), np.ones(2))[0].tolist() == [-0.5, -0.5]


def test_carried_values_move_at_once():
    s = Sketch(INT)
    node, body = s.loop(s.inputs[0], 0, 1, UNDEFINED, types=(INT, INT, INT))
    with body as (_, a, b, _):
        s.node(Op.CONTINUE, (b, s.python(operator.add, a, b), a))
    graph = s.finish(node.results[0])
    assert graph(10) == (55,)
    assert len(node.results) == 2


def test_failure_leaves_through_the_checkpoint_of_the_last_trip():
    s = Sketch(VECTOR)
    (a,) = s.inputs
    with s.loop(10)[1] as (i,):
        s.checkpoint(i, UNDEFINED)
        s.node(Op.STORE, (a, (i,), 1.0))
        s.checkpoint(i)
        s.node(Op.CONTINUE, ())
    graph = s.finish()
    assert checkpoints(graph) == [1]
    left = side_exit(graph, np.zeros(3))
    assert (left.exit, left.values, left.error) == (1, (3, UNDEFINED), None)
    assert left.cause == "IndexError"


def test_writes_to_own_arrays_need_no_checkpoint():
    s = Sketch(VECTOR)
    node, body = s.loop(3, s.zeros(), s.zeros(), types=(VECTOR, VECTOR))
    with body as (_, a, b):
        s.checkpoint(a, b)
        s.increment(s.emit(Op.VIEW, (a, ALL), VECTOR), s.inputs[0])
        s.checkpoint(a, b)
        s.node(Op.CONTINUE, (b, a))
    graph = s.finish(*node.results)
    assert checkpoints(graph) == []
    assert [each[0] for each in graph(np.ones(4))] == [1, 2]


def test_an_input_that_is_swapped_in_later_keeps_the_checkpoint():
    s = Sketch(VECTOR)
    with s.loop(3, s.zeros(), s.inputs[0], types=(VECTOR, VECTOR))[1] as (_, a, b):
        s.checkpoint(a, b)
        s.increment(a)
        s.node(Op.CONTINUE, (b, a))
    assert checkpoints(s.finish()) == [1]


def test_a_kept_checkpoint_makes_earlier_arrays_old_but_not_those_of_the_same_trip():
    s = Sketch(VECTOR)
    earlier = s.zeros()
    with s.loop(3)[1]:
        s.checkpoint(earlier)
        scratch = s.zeros()
        s.increment(scratch)
        s.checkpoint(earlier, scratch)
        s.increment(earlier)
        s.checkpoint(earlier, scratch)
        s.increment(s.inputs[0], scratch)
        s.node(Op.CONTINUE, ())
    assert checkpoints(s.finish()) == [1, 3]


@pytest.mark.parametrize(
    ("error", "effect", "travels"),
    [
        (ValueError(), True, True),
        (ValueError(), False, False),
        (Failure(), True, False),
        (KeyboardInterrupt(), False, True),
    ],
)
def test_only_errors_that_cannot_be_repeated_travel(error, effect, travels):
    def throw():
        raise error

    s = Sketch()
    s.checkpoint()
    s.call_node(CallInfo(throw, effect=effect), ())
    left = side_exit(s.finish())
    assert left.exit == int(effect)
    assert left.error is (error if travels else None)
    assert error.__traceback__.tb_frame.f_code is throw.__code__


@pytest.mark.parametrize("wrong", [np.zeros(3, "f4"), np.zeros(2), np.zeros((3, 1)), [0.0] * 3])
def test_results_of_calls_are_checked(wrong):
    s = Sketch()
    result = s.emit(Op.CALL, (), ArrayType(F8, (3,)), call=CallInfo(lambda: wrong))
    assert "float64[3]" in side_exit(s.finish(result)).cause


def test_a_power_of_another_type_fails():
    s = Sketch(INT)
    graph = s.finish(s.python(operator.pow, -2, s.inputs[0]))
    assert graph(2) == (4,)
    assert side_exit(graph, -1).exit == 0


def test_an_update_that_raises_has_written_nothing():
    s = Sketch(VECTOR)
    s.increment(s.inputs[0], 1e308)
    graph, array = s.finish(), np.full(3, 1e308)
    with np.errstate(over="raise"):
        side_exit(graph, array)
    with warnings.catch_warnings(action="error"):
        side_exit(graph, array)
    assert (array == 1e308).all()
    with np.errstate(over="ignore"):
        graph(array)
    assert np.isinf(array).all()


def test_warnings_follow_errstate_and_name_the_users_line():
    s = Sketch(VECTOR)
    (a,) = s.inputs
    s.origin, s.errstate = Origin("user.py", 700), (("divide", "ignore"),)
    silent = s.ufunc(operator.truediv, a, 0.0)
    s.origin, s.errstate = Origin("user.py", 41), ()
    graph = s.finish(silent, s.ufunc(operator.truediv, a, 0.0))
    with pytest.warns(RuntimeWarning) as seen:
        graph(np.ones(1))
    assert [(each.filename, each.lineno) for each in seen] == [("user.py", 41)]


def test_dead_arrays_are_freed():
    made = []

    def step(array):
        assert sum(ref() is not None for ref in made) <= 1
        made.append(weakref.ref(result := array + 1))
        return result

    s = Sketch(VECTOR)
    first = s.emit(Op.CALL, s.inputs, VECTOR, call=CallInfo(step))
    node, body = s.loop(3, first, types=(VECTOR,))
    with body as (_, a):
        b = s.emit(Op.CALL, (a,), VECTOR, call=CallInfo(step))
        s.node(Op.CONTINUE, (s.emit(Op.CALL, (b,), VECTOR, call=CallInfo(step)),))
    assert s.finish(*node.results)(np.zeros(1))[0] == 7


def test_nests_deeper_than_python_compiles():
    def nest(depth, total):
        if not depth:
            return s.python(operator.add, total, 1)
        node, body = s.loop(2, total, types=(INT,))
        with body as (i, carried):
            branch = s.node(Op.IF, (s.python(operator.eq, i, 0, cls=bool),))
            with s.inside(branch):
                s.node(Op.BREAK, (nest(depth - 1, carried),))
            with s.inside(branch):
                s.node(Op.YIELD, ())
            s.node(Op.CONTINUE, (-1000,))
        return s.python(operator.add, node.results[0], 1)

    s = Sketch(INT)
    assert s.finish(nest(60, s.inputs[0]))(5) == (66,)


def test_unused_nodes_go_unless_they_can_fail():
    s = Sketch(VECTOR, INT)
    a, n = s.inputs
    s.python(operator.add, s.size(a, 0), 1)
    s.emit(Op.VIEW, (a, (slice(n, None),)), VECTOR)
    s.python(operator.floordiv, 1, n)
    s.emit(Op.LOAD, (a, (n,)), ScalarType(np.float64))
    assert [view.label for view in s.finish().nodes[2:]] == ["floordiv", "load", "return"]


def test_the_verifier_finds_a_value_out_of_scope():
    s = Sketch()
    with s.loop(1)[1] as (i,):
        s.node(Op.CONTINUE, ())
    with pytest.raises(InternalError, match="out of its scope"):
        s.finish(i)
