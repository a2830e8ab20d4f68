"""Stand-ins for `heapq.nsmallest` and `nlargest`. `polyfills` gives the rules."""

# mypy: disable-error-code="no-untyped-def, no-untyped-call"


def smallest(n, iterable, key=None):
    return leading(n, iterable, key, False)


def largest(n, iterable, key=None):
    return leading(n, iterable, key, True)


def leading(n, iterable, key, reverse):
    if n < 1:
        iter(iterable)
        return []
    items = list(iterable)
    if n == 1 and items:
        # A sort would put a NaN elsewhere.
        return [max(items, key=key) if reverse else min(items, key=key)]
    return sorted(items, key=key, reverse=reverse)[:n]
