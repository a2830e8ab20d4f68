"""Generators that stand in for the builtin lazy iterators. `polyfills` gives the rules."""

# mypy: disable-error-code="no-untyped-def, no-untyped-call, assignment"

from tracelab.tracer.support.polyfills import collect_up_to

_MISSING = object()


class Indexed:
    """Iterating over it gives the iterator that CPython uses for `__getitem__`."""

    def __getitem__(self, index):
        raise IndexError


class Started:
    """Keeps a `for` loop from calling `__iter__` again, which may rewind or reshuffle."""

    def __init__(self, iterator):
        self.iterator = iterator

    def __iter__(self):
        return self

    def __next__(self):
        return next(self.iterator)


def by_index(sequence):
    for index in counted():
        try:
            item = sequence[index]
        except (IndexError, StopIteration):
            return
        yield item


def until(function, sentinel):
    while True:
        item = function()
        if item is sentinel or item == sentinel:
            return
        yield item


def numbered(iterator, index):
    for item in iterator:
        yield index, item
        index += 1


def zipped(iterators, strict):
    while iterators:
        items = ()
        for iterator in iterators:
            item = next(iterator, _MISSING)
            if item is _MISSING:
                if strict:
                    _check_ends(iterators, len(items))
                return
            items += (item,)
        yield items


def _check_ends(iterators, ended):
    problem = "shorter" if ended else ""
    for index, iterator in enumerate(iterators):
        if index and not problem and next(iterator, _MISSING) is not _MISSING:
            problem, ended = "longer", index
    if problem:
        others = "argument 1" if ended == 1 else f"arguments 1-{ended}"
        raise ValueError(f"zip() argument {ended + 1} is {problem} than {others}")


def mapped(function, first, /, *rest):
    for items in zipped((first, *rest), False):
        try:
            result = function(*items)
        except StopIteration:
            return
        yield result


def filtered(test, iterator, /):
    for item in iterator:
        if item if test is None else test(item):
            yield item


def filtered_false(test, iterator, /):
    for item in iterator:
        if not (item if test is None else test(item)):
            yield item


def accumulated(iterator, /, func=None, *, initial=None):
    total = _MISSING if initial is None else initial
    if initial is not None:
        yield initial
    for item in iterator:
        total = item if total is _MISSING else total + item if func is None else func(total, item)
        yield total


def chained(iterables):
    for iterable in iterables:
        for item in iterable:  # noqa: UP028
            yield item


def compressed(data, selectors, /):
    for item, keep in zipped((data, selectors), False):
        if keep:
            yield item


def counted(start=0, step=1):
    while True:
        yield start
        start = start + step


def cycled(iterator, /):
    seen = []
    for item in iterator:
        seen.append(item)
        yield item
    while seen:
        for item in seen:
            yield item


def dropped_while(test, iterator, /):
    dropping = True
    for item in iterator:
        dropping = dropping and bool(test(item))
        if not dropping:
            yield item


def taken_while(test, iterator, /):
    for item in iterator:
        if not test(item):
            return
        yield item


def paired(iterator, /):
    previous = _MISSING
    for item in iterator:
        if previous is not _MISSING:
            yield previous, item
        previous = item


def repeated(object, times=_MISSING):
    for _ in counted() if times is _MISSING else range(times):
        yield object


def sliced(iterator, start, stop, step):
    index, wanted = 0, start
    while index < start or stop is None or index < stop:
        item = next(iterator, _MISSING)
        if item is _MISSING:
            return
        if index == wanted:
            yield item
            wanted += step
        index += 1


def batches(iterator, n, /):
    while batch := tuple(collect_up_to(iterator, n)):
        yield batch


def copy_of(iterator, seen):
    """One of the iterators of `tee`. They all share `seen`."""
    for position in counted():
        if position == len(seen):
            item = next(iterator, _MISSING)
            if item is _MISSING:
                return
            seen.append(item)
        yield seen[position]


def grouped(iterator, /, key=None):
    item = label = _MISSING
    groups = 0

    def step():
        nonlocal item, label
        item = next(iterator, _MISSING)
        if item is not _MISSING:
            label = item if key is None else key(item)
        return item is not _MISSING

    def group(number, wanted):
        nonlocal item
        while number == groups and (item is not _MISSING or step()):
            if not (label is wanted or wanted == label):
                return
            found, item = item, _MISSING
            yield found

    current = _MISSING
    while True:
        groups += 1
        while item is _MISSING or (
            current is not _MISSING and (label is current or current == label)
        ):
            if not step():
                return
        current = label
        yield current, group(groups, current)


def star_mapped(function, iterator, /):
    for items in iterator:
        yield function(*items)


def zipped_longest(*iterators, fillvalue=None):
    # One that has ended is not asked again, since it may start afresh.
    ended = (False,) * len(iterators)
    while iterators:
        items = flags = ()
        for iterator, has_ended in zip(iterators, ended):  # noqa: B905
            item = _MISSING if has_ended else next(iterator, _MISSING)
            flags += (item is _MISSING,)
            items += (fillvalue if item is _MISSING else item,)
        if False not in flags:
            return
        ended = flags
        yield items
