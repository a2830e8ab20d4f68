"""Loops of NumPy and pandas, written in Python for the tracer to inline.

A graph can end inside any of these, and CPython then runs the rest, so each must be right as it
stands for all that its rule lets through.
"""

# Annotations would be evaluated code to the tracer, and these take anything.
# mypy: disable-error-code="no-untyped-def, no-untyped-call"

import numpy as np


def vectorized(vectorizer, shape, firsts, columns, *args):
    """Without `otypes`, one extra call on NumPy scalars decides the dtype."""
    function = vectorizer.pyfunc
    if vectorizer.otypes is not None:
        dtype = np.dtype(vectorizer.otypes[0])
    else:
        first = function(*firsts)
        if not isinstance(first, (int, float, complex, np.number, np.bool)):
            parts = first if isinstance(first, tuple) else (first,)
            otypes = "".join([np.asarray(part).dtype.char for part in parts])
            return np.vectorize(function, otypes)(*args)
        dtype = np.asarray(first).dtype
    result = np.empty(shape, dtype)
    flat = result.reshape(-1)
    for i in range(len(flat)):
        flat[i] = function(*[x.item(i) if type(x) is np.ndarray else x for x in columns])
    return result


def applied_to_rows(function, rows, axis, *args):
    first = np.asanyarray(function(rows[0], *args))
    result = np.zeros_like(first, shape=(len(rows), *first.shape))
    result[0] = first
    for i in range(1, len(rows)):
        result[i] = np.asanyarray(function(rows[i], *args))
    return np.moveaxis(result, 0, -1 if axis == 0 else 0)


def in_pieces(x, masks, pieces):
    result = np.zeros_like(x)
    for mask, piece in zip(masks, pieces):  # noqa: B905 - its rule has compared the lengths
        if not callable(piece):
            result[mask] = piece
        elif (chosen := x[mask]).size > 0:
            result[mask] = piece(chosen)
    return result


def chosen(randrange, items):
    """It draws as `random.choice` does."""
    return items[randrange(len(items))]


def over(labels):
    return iter(labels)


def over_elements(values):
    # The tracer has a rule for this function.
    return map(values.item, range(values.size))
