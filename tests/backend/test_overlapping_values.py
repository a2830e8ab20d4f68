"""Assignments in which NumPy reads elements that it has already overwritten."""

import numpy as np
import pytest

from tracelab.graph.ir import Op


def square():
    return np.arange(16.0).reshape(4, 4)


def swapped_rows(a):
    a[:2] = a[1], a[0]


def listed_rows(a):
    rows = [a[3 - i] for i in range(len(a))]
    a[:] = rows


def diagonal_across_a_row(a):
    a[2, :-1] = a[1:, 1:].diagonal()


def flattened_view(a):
    x = a.reshape(-1)
    x[0:10:2] = x[1:6].ravel()


def flattened_view_through_a_mask(a):
    a[a > 7] = a[1:3].ravel()


def backward_diagonal(a):
    places = np.arange(4)[::-1] // 3
    target = np.zeros((2, 2))
    target[places[::-1], places[::-1]] = a[::-1, ::-1].diagonal()
    return target


@pytest.mark.parametrize(
    "function",
    [
        swapped_rows,
        listed_rows,
        diagonal_across_a_row,
        flattened_view,
        flattened_view_through_a_mask,
        backward_diagonal,
    ],
)
def test_a_value_that_is_a_view_is_stored_as_one(native, function):
    native(function, dynamic=True).check(square())


def test_arrays_that_take_turns_are_checked_in_each_trip(native):
    def alternate(a, b, c, trips):
        for i in range(trips):
            if i != 1:
                a[2, :-1] = b[1:, 1:].diagonal()
            a += 1
            b, c = c, a
        return a

    native(alternate, dynamic=True).check(square(), square() * 2, square() * 3, 5)


def test_a_loop_over_arguments_that_are_apart_is_one_kernel(native):
    def fill(a, b, trips):
        for i in range(trips):
            a[:2] = b[1], b[0] + i
            a[2, :-1] = b[1:, 1:].diagonal()
            a[3] = b[:2, :2].ravel()
            a[:2] = b[1], b[0]

    compiled = native(fill, dynamic=True)
    compiled.check(square(), square() * 2, 5)
    assert compiled.source
    ((graph, _), *_) = compiled.records
    (loop,) = [node for node in graph.body.nodes if node.op is Op.FOR]
    assert all(node.op is not Op.CALL for node in loop.blocks[0].walk())

    ours, theirs = square(), square()
    compiled(ours, ours[:], 5)
    fill(theirs, theirs[:], 5)
    np.testing.assert_array_equal(ours, theirs)
