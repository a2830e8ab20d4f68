"""Each case gives what plain Python gives, as one graph, on its first call and on a cached one."""

import numpy as np
import pytest

import tracelab

CASE_FILES = "whole_*.py"


def test_case_is_captured_whole(case):
    compiled = tracelab.jit(case, backend="eager", fullgraph=True)
    for values in ([1.0, -2.0, 3.0, 0.5], [4.0, 2.0, -9.0, 0.25]):
        expected = repr(case(np.array(values)))
        assert repr(compiled(np.array(values))) == expected
    assert len(compiled.session.traces) == 1


def test_error_of_a_property_follows_the_property():
    class Box:
        a, b = property(), property()

    def assign(box):
        try:
            box.a = 1
        except AttributeError as error:
            return str(error)

    compiled = tracelab.jit(assign, backend="eager", fullgraph=True)
    assert "'a'" in compiled(Box())
    Box.a = Box.b
    assert "'b'" in compiled(Box())


def test_property_made_in_a_graph_keeps_its_name():
    def make():
        class Box:
            size = property()

        return Box()

    with pytest.raises(AttributeError, match="property 'size' of"):
        tracelab.jit(make, backend="eager", fullgraph=True)().size = 1


def width(box):
    """The width."""


def height(box):
    """The height."""


@pytest.mark.parametrize("doc", [None, "Given.", width.__doc__])
def test_copy_of_a_property_keeps_only_a_docstring_that_was_given(doc):
    def copies(outer):
        own = property(width, doc=doc)
        made = [own, own.setter(height), own.getter(None), outer.setter(height)]
        made += [own.getter(height), outer.getter(height)]
        return [each.__doc__ for each in made], [*made, property(len)]

    def observe(function, outer):
        docs, made = function(outer)
        return docs, [(each.fget, each.__doc__, each.getter(abs).__doc__) for each in made]

    compiled = tracelab.jit(copies, backend="eager", fullgraph=True)
    for outer in (property(width), property(width, doc=width.__doc__)):
        assert observe(compiled, outer) == observe(copies, outer)


def test_copy_of_a_property_keeps_its_name():
    def make():
        class Box:
            size = property(width)

        Box.size = Box.size.getter(height)
        return Box()

    with pytest.raises(AttributeError, match="property 'size' of"):
        tracelab.jit(make, backend="eager", fullgraph=True)().size = 1
