"""The table of graph operations. What a pass needs to know of one is a trait in its row."""

from __future__ import annotations

import enum


class Trait(enum.Flag):
    ELEMENTWISE = enum.auto()  # An element of the result needs only those at the same place.
    ACCUMULATES = enum.auto()  # It combines many elements, in an order that a back end may choose.
    FUSABLE = enum.auto()  # One element of the result can be computed without the others.
    LIGHT = enum.auto()  # It touches no more than one element.
    SHAPES = enum.auto()  # Its arguments spell out the shape of its result.
    NEEDS_MEMORY = enum.auto()  # It takes its operands as whole arrays, not element by element.
    INDEXED = enum.auto()  # Its second argument is a basic index into its first.

    ALLOCATES = enum.auto()  # An array that it gives is new, and has no gaps.
    ALIASES = enum.auto()  # Its result may be a view of its first argument.
    FORWARDS = enum.auto()  # It may hand on the very objects that it is given.
    WRITES = enum.auto()  # To its first argument.

    SIGNALS = enum.auto()  # On floats, it can raise a floating-point flag.
    CONVERTS = enum.auto()  # It has no arithmetic of its own, yet NumPy consults `np.errstate`.
    # Any other can fail in some back end: integers overflow in a kernel, and a loop starts with the
    # checks that were hoisted out of it.
    INFALLIBLE = enum.auto()

    CONTROL = enum.auto()  # It decides what runs next inside the graph.
    LOOP = enum.auto()
    JUMP = enum.auto()  # To the start or the end of the innermost loop.
    LEAVES = enum.auto()  # It is a way out of the graph, or prepares one.
    TERMINATOR = enum.auto()  # It is the last node of its block.


T = Trait
ANY = None  # As an arity.
_NO_TRAITS = Trait(0)


class Op(enum.StrEnum):
    """A row is a name, an arity, the attrs that are required, traits, and a number of blocks.

    The comment above it says what a node does, as `args; attrs`. Arguments are values or constants.

    An `index` is always a tuple with no Ellipsis. It holds ints, `None` and slices, whose parts
    may be values; a basic index covers every axis. Ints are Python or NumPy integers, may be
    negative, and are not known to be in bounds. Axes in attrs are never negative.
    """

    arity: int | None
    attrs: tuple[str, ...]
    traits: Trait
    blocks: int

    def __new__(
        cls,
        name: str,
        arity: int | None = ANY,
        attrs: str = "",
        traits: Trait = _NO_TRAITS,
        blocks: int = 0,
    ) -> Op:
        op = str.__new__(cls, name)
        op._value_ = name
        op.arity, op.attrs, op.traits, op.blocks = arity, tuple(attrs.split()), traits, blocks
        return op

    # Numbers and element-wise work.
    # *scalars; function. `function(*args)` with CPython's semantics: an `operator` function on
    # Python numbers, or a `math` function or numeric builtin on Python or NumPy scalars.
    PYTHON = "python", ANY, "function", T.ELEMENTWISE | T.FUSABLE | T.LIGHT
    # *operands; ufunc, loop (the dtypes that NumPy picks for its inputs and output), operator
    # (the `operator` function that the user wrote, or None), keywords (of a call that forces the
    # loop with `dtype=`). One result: an array in K order, or a NumPy scalar. Only an operator on
    # scalars warns of integer overflow.
    UFUNC = "ufunc", ANY, "ufunc loop", T.ELEMENTWISE | T.FUSABLE | T.ALLOCATES | T.SIGNALS
    # condition, x, y. `np.where`.
    WHERE = "where", 3, "", T.ELEMENTWISE | T.FUSABLE | T.ALLOCATES | T.CONVERTS
    # x; order. An array gives the new array `x.astype(dtype, order)`, so this is also a copy.
    # A scalar gives `cls(x)` for the result's NumPy scalar class.
    CAST = "cast", 1, "", T.ELEMENTWISE | T.FUSABLE | T.ALLOCATES | T.SIGNALS

    # Views and elements.
    # array; axis. A Python int.
    DIM = "dim", 1, "axis", T.LIGHT | T.INFALLIBLE
    # array, basic index. `array[*index, ...]`, always an array.
    VIEW = "view", 2, "", T.ALIASES | T.INDEXED | T.LIGHT
    # array, index of ints; is_safe (the index is known to be in bounds). A NumPy scalar.
    LOAD = "load", 2, "", T.INDEXED | T.LIGHT
    # array; axes.
    TRANSPOSE = "transpose", 1, "axes", T.ALIASES | T.LIGHT | T.INFALLIBLE
    # array, shape (one entry may be -1). A view where NumPy gives one.
    RESHAPE = "reshape", 2, "", T.ALIASES | T.LIGHT | T.SHAPES | T.NEEDS_MEMORY
    # array, index that also holds integer or boolean arrays. A new array.
    GATHER = "gather", 2, "", T.FUSABLE | T.ALLOCATES

    # Writes. They have no result, and read the whole value before they write.
    # array, basic index, value. `array[index] = value`.
    STORE = "store", 3, "", T.WRITES | T.INDEXED | T.SIGNALS
    # array, index as for GATHER, value.
    SCATTER = "scatter", 3, "", T.WRITES | T.SIGNALS

    # Creation.
    # shape, fill (None leaves it empty), like (None, or an array whose K order it takes); order.
    FULL = "full", 3, "", T.SHAPES | T.FUSABLE | T.ALLOCATES | T.CONVERTS
    # start, stop, step: Python ints. An int64 vector.
    ARANGE = "arange", 3, "", T.SHAPES | T.FUSABLE | T.ALLOCATES
    # *scalars. A C-ordered array of the result's static shape and dtype.
    PACK = "pack", ANY, "", T.ALLOCATES | T.CONVERTS
    # *arrays; axis.
    CONCATENATE = "concatenate", ANY, "axis", T.ALLOCATES | T.CONVERTS

    # Reductions and products.
    # array; kind (sum, prod, min, max, any, all, mean, argmin, argmax), axes, keepdims. It
    # accumulates in the result's dtype. argmin and argmax take one axis or all of them.
    REDUCE = "reduce", 1, "kind axes", T.ACCUMULATES | T.FUSABLE | T.ALLOCATES | T.SIGNALS
    # array; ufunc, axis. `ufunc.accumulate` in the result's dtype.
    SCAN = "scan", 1, "ufunc axis", T.ACCUMULATES | T.ALLOCATES | T.SIGNALS
    # a, b. `a @ b`.
    MATMUL = "matmul", 2, "", T.ACCUMULATES | T.FUSABLE | T.ALLOCATES | T.SIGNALS | T.NEEDS_MEMORY

    # *args; call (a `CallInfo`). Arguments may nest values in tuples, lists, dicts and slices.
    CALL = "call", ANY, "call", T.FORWARDS | T.CONVERTS | T.NEEDS_MEMORY

    # Control flow. UNDEFINED may stand for a carried or yielded value that is never read.
    # condition (a Python or NumPy bool). Two blocks; its results are what they yield.
    IF = "if", 1, "", T.CONTROL | T.FORWARDS | T.INFALLIBLE, 2
    # start, stop, step (Python ints), *initial. One block with parameters (index, *carried).
    # Its results are the carried values when the range is spent, or those of a BREAK.
    FOR = "for", ANY, "", T.CONTROL | T.LOOP | T.FORWARDS, 1
    # *initial. One block with parameters (*carried), left by a BREAK.
    WHILE = "while", ANY, "", T.CONTROL | T.LOOP | T.FORWARDS, 1
    # condition. Fails unless it is true.
    CHECK = "check", 1, "", T.LEAVES | T.LIGHT
    # *values; exit. The values are needed only if the graph leaves through it. Exit 0, with no
    # values, is in force from the start of the graph. The first of a loop's body may be a
    # `safepoint`, which is never dropped, and that may be `polled`: see safepoints.py.
    CHECKPOINT = "checkpoint", ANY, "exit", T.LEAVES | T.INFALLIBLE

    # Terminators.
    # *values. Ends an arm of an IF.
    YIELD = "yield", ANY, "", T.TERMINATOR | T.CONTROL | T.FORWARDS | T.INFALLIBLE
    # *carried. Of the innermost loop, also from inside an IF.
    CONTINUE = "continue", ANY, "", T.TERMINATOR | T.JUMP | T.CONTROL | T.FORWARDS | T.INFALLIBLE
    # *carried. Likewise.
    BREAK = "break", ANY, "", T.TERMINATOR | T.JUMP | T.CONTROL | T.FORWARDS | T.INFALLIBLE
    # *values; exit. Leaves the graph by raising `SideExit`.
    EXIT = "exit", ANY, "exit", T.TERMINATOR | T.LEAVES | T.INFALLIBLE
    # *values. Leaves the graph with a tuple; only at the end of its body.
    RETURN = "return", ANY, "", T.TERMINATOR | T.LEAVES | T.INFALLIBLE
    # Always fails. It also ends a block whose end cannot be reached.
    FAIL = "fail", 0, "", T.TERMINATOR | T.LEAVES


def having(traits: Trait) -> frozenset[Op]:
    """The operations that have all of these."""
    return frozenset(op for op in Op if traits in op.traits)


# Sets, since passes test every node and a test of flags runs in Python.
ELEMENTWISE = having(T.ELEMENTWISE)
ACCUMULATING = having(T.ACCUMULATES)
FUSABLE = having(T.FUSABLE)
FOLDS = having(T.ACCUMULATES | T.FUSABLE)
LIGHT = having(T.LIGHT)
SHAPING = having(T.SHAPES)
NEEDING_MEMORY = having(T.NEEDS_MEMORY)
INDEXED = having(T.INDEXED)
ALLOCATING = having(T.ALLOCATES)
VIEWS = having(T.ALIASES)
FORWARDING = having(T.FORWARDS)
WRITES = having(T.WRITES)
SIGNALLING = having(T.SIGNALS)
UNDER_ERRSTATE = SIGNALLING | having(T.CONVERTS)
INFALLIBLE = having(T.INFALLIBLE)
CONTROL = having(T.CONTROL)
LOOPS = having(T.LOOP)
JUMPS = having(T.JUMP)
LEAVING = having(T.LEAVES)
TERMINATORS = having(T.TERMINATOR)
PASSING = having(T.TERMINATOR | T.FORWARDS)  # Their arguments go on to a loop or a branch.
EXITS = frozenset(op for op in Op if "exit" in op.attrs)
BOOKKEEPING = TERMINATORS | EXITS  # They compute nothing.
