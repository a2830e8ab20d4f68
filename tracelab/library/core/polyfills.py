"""Loops of NumPy and pandas, written in Python for the tracer to inline.

A graph can end inside any of these, and CPython then runs the rest, so each must be right as it
stands for all that its rule lets through.
"""

# Annotations would be evaluated code to the tracer, and these take anything.
# mypy: disable-error-code="no-untyped-def, no-untyped-call"

import math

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


def over_table(table):
    # The tracer has a rule for this function.
    return table.iterate(0)


def over_pairs(labels, series):
    return zip(over_table(labels), series)  # noqa: B905 - a Series is as long as its index


def over_columns(frame, labels):
    for label in labels:
        yield label, frame[label]


def applied(items, results, function, args, kwargs):
    for position in range(len(items)):
        if not results.is_traced:
            return results.finish(position, function, args, kwargs)
        result = function(items[position], *args, **kwargs)
        results.codes[position] = results.code_for(result)
        results[position] = result
    return results.result


def applied_to_windows(windows, function, args, kwargs):
    is_full, results = windows.is_full, windows.results
    with np.errstate(all="ignore"):
        for position in range(len(results)):
            if is_full[position]:
                result = function(windows[position], *args, **kwargs)
                is_real = isinstance(result, (int, float, np.integer, np.floating, np.bool))
                # `ldexp` takes whatever C can make a double of, and words the same errors.
                results[position] = result if is_real else math.ldexp(result, 0)
    return windows.result


# A break inside one of these would cost more than leaving the whole call to pandas.
INDIVISIBLE = (applied.__code__, applied_to_windows.__code__)
