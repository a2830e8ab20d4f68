"""What to do about each kind of blocker that is not a graph break."""

from __future__ import annotations

from typing import NamedTuple


class Advice(NamedTuple):
    """`before` and `after` define `f(x)` for a vector, like those of a break.

    Called a few times, with ever longer vectors, `before` has this blocker and `after` has not.
    `remedies.py` words the hint for the cause that was seen.
    """

    title: str
    hint: str
    before: str
    after: str


# The hints for a trace of `torch.compile`, where the rewrites below do not apply.
DYNAMO_HINTS = {
    "plain": "The frame runs eagerly. Dynamo tries each function that it calls on its own.",
    "recompile": "Keep this value the same from call to call, or pass it as a tensor. A size"
    " becomes symbolic once it changes, unless `dynamic=False`; `torch._dynamo.mark_dynamic` makes"
    " it so from the start.",
}

# Most serious first.
ADVICE = {
    "plain": Advice(
        "Runs as plain Python",
        "Take what cannot be captured out of the loop or function that does the numeric work.",
        before="""\
def f(x):
    total = 0.0
    for i in range(500):
        total += x[0] * i
        print(total)
    return total
""",
        after="""\
def f(x):
    totals = np.empty(500)
    total = 0.0
    for i in range(500):
        total += x[0] * i
        totals[i] = total
    print(*totals, sep="\\n")
    return total
""",
    ),
    "fallback": Advice(
        "Left the graph at run time",
        "The result is right, but CPython finished the call. Where this happens often, test for"
        " the case instead of letting an operation fail.",
        before="""\
def f(x):
    try:
        return x[x > 100].max()
    except ValueError:
        return np.float64(0.0)
""",
        after="""\
def f(x):
    large = x[x > 100]
    return large.max() if large.size else np.float64(0.0)
""",
    ),
    "recompile": Advice(
        "Compiled again",
        "With `dynamic=True`, sizes and ints are inputs from the first call on.",
        before="""\
@tracelab.jit
def f(x):
    return x * 2 + 1
""",
        after="""\
@tracelab.jit(dynamic=True)
def f(x):
    return x * 2 + 1
""",
    ),
    "library": Advice(
        "Runs in a library",
        "It is called on each trip. Call it once for all the data outside the loop, or write it"
        " with element-wise operations and reductions, which are fused.",
        before="""\
def f(x):
    total = 0.0
    for i in range(100):
        total += np.fft.fft(x + i)[0].real
    return total
""",
        after="""\
def f(x):
    total = 0.0
    for i in range(100):
        total += (x + i).sum()
    return total
""",
    ),
}
