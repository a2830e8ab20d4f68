"""Kernels against NumPy, on random programs, dtypes, shapes, strides, overlap and values."""

import os

import numpy as np
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

EXAMPLES = int(os.environ.get("TRACELAB_TEST_EXAMPLES", "60"))
SEED = int(os.environ.get("TRACELAB_TEST_SEED", "1"))
DTYPES = ["f8", "f8", "f4", "i8", "i4", "i1", "u1", "?", "c16"]

# Each keeps the shape, or gives one that broadcasts with it.
UNARY = [
    "abs({})",
    "({} * 2)",
    "({} + k)",
    "({} > 0)",
    "np.tanh(({}).real * 1.0)",
    "({}).copy()",
    "({}).real.astype('f4')",
    "({})[::-1]",
    "({})[..., ::-1]",
    "({})[:1]",
    "({})[..., -1:]",
    "({}).T.copy().T",
    "({}).sum(axis=0, keepdims=True)",
    "({}).sum(axis=-1, keepdims=True)",
    "abs({}).max(axis=-1, keepdims=True)",
    "abs({}).min(axis=0, keepdims=True)",
    "np.cumsum({}, axis=-1)",
    "np.cumsum({}, axis=0)",
    "np.roll({}, 1, axis=0)",
    "({})[order]",
    "np.sort(({}).real * 1, axis=0)",
]
BINARY = [
    "({} + {})",
    "({} * {})",
    "({} == {})",
    "np.maximum(({}).real, ({}).real)",
    "np.where(a.real > 0, {}, {})",
]
RESULTS = [
    "{}",
    "{}",
    "({}).sum()",
    "({}).mean(axis=0)",
    "({}).any(axis=-1)",
    "({}).real.argmax()",
    "({}).real.argmin(axis=0)",
    "({}).reshape(-1)",
    "({}).T.reshape(-1, 1)",
    "({})[1:-1:2]",
    "({})[k]",
    "({})[k:]",
    "({})[..., :k:-2]",
    "({} + a)[b.real > 0]",
    "({} + a)[b.real > 0].sum()",
    "({} + a)[order % 2 == 0].mean(axis=0)",
    "({} + a).T[..., order]",
    "({} + a)[order, None, ..., -1]",
    "np.concatenate([{} + a, b], axis=-1)",
    "({} + a) @ b.T",
    "order @ ({} + a)",
]
STATEMENTS = [
    "c = {}",
    "c = {}",
    "a[...] = ({}).real > 1",
    "a += ({}).real > 1",
    "a[1:] = a[:-1]",
    "a[:-1] += b[1:] != 0",
    "a[::-1] = a",
    "b[0] = b[-1]",
    "a[..., k] = 1",
    "a[({} + a).real > 0] = 0",
    "m = ({} + a).real > 0; a[m] = a[m] * a[m]",
    "a[order // 2] = a",
    "c = c.copy(); c[0] = 1",
    "for i in range(len(a)): a[i] = a[i - 1]",
    "for i in range(k + 2): c = a + ({}).real",
    "for i in range(k + 2): a, b = b, a; a[1:] = b[:-1] != 0",
    "if a.real.sum() > 0: c = {}",
    "for i in range(len(a)): c = a[i : i + 1] if i % 3 else c[::-1]",
    "np.add.at(a, order // 2, a)",
    "m = a.real > 0; c = a[m].sum() + b[m][::-1].real.cumsum().sum() + b",
]

expressions = st.recursive(
    st.sampled_from("abc"),
    lambda inner: (
        st.builds(str.format, st.sampled_from(UNARY), inner)
        | st.builds(str.format, st.sampled_from(BINARY), inner, inner)
    ),
    max_leaves=4,
)


@st.composite
def programs(draw):
    lines = draw(
        st.lists(st.builds(str.format, st.sampled_from(STATEMENTS), expressions), max_size=3)
    )
    result = draw(st.builds(str.format, st.sampled_from(RESULTS), expressions))
    return "\n    ".join(["def f(a, b, order, k):", "c = b", *lines, f"return {result}, c"])


@st.composite
def arguments(draw):
    lengths = st.sampled_from([1, 2, 3, 5, 7, 9, 17, 37, 0])
    shape = draw(st.lists(lengths, min_size=1, max_size=3))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    special = draw(st.booleans())

    def memory(dtype):
        # Small whole numbers, so that the order of a sum cannot change what a comparison gives.
        values = rng.integers(-3, 4, [2 * length + 1 for length in shape]).astype(dtype)
        if special and values.dtype.kind == "f":
            spots = rng.integers(0, values.size, 4)
            values.flat[spots] = [np.nan, np.inf, -np.inf, -0.0]
        return values

    def view(base):
        steps = [draw(st.sampled_from([1, 1, 2, -1])) for _ in shape]
        start = draw(st.integers(0, 1))
        index = tuple(slice(start, start + length) for length in shape)
        array = base[tuple(slice(None, None, step) for step in steps)][index]
        order = draw(st.sampled_from(["view", "C", "C", "F"]))
        return array if order == "view" else array.copy(order)

    first = memory(draw(st.sampled_from(DTYPES)))
    second = first if draw(st.booleans()) else memory(draw(st.sampled_from(DTYPES)))
    order = rng.permutation(shape[0]) - draw(st.sampled_from([0, 0, 2, -1]))
    return view(first), view(second), order, draw(st.integers(-2, 3))


@seed(SEED)
@settings(
    max_examples=EXAMPLES, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(source=programs(), args=arguments(), dynamic=st.booleans())
def test_kernels_agree_with_numpy(native, source, args, dynamic):
    namespace = {"np": np}
    exec(source, namespace)
    native(namespace["f"], dynamic=dynamic).check(*args)


def test_stack_of_products_with_an_empty_axis(native):
    empty = np.zeros((0, 2, 5))
    native(lambda a, b: (a + a) @ b.T, dynamic=True).check(empty, empty)


def test_sum_over_an_empty_and_a_symbolic_axis(native):
    native(lambda a: (a + 1).sum() + 1, dynamic=True).check(np.zeros((5, 0)))


def test_table_for_a_fold_is_not_merged_with_a_nest_of_its_length(native):
    square = np.asfortranarray(np.arange(81.0).reshape(9, 9))
    native(lambda a, k: (a * (k % 2 == 0)[:, None]).sum(axis=0)).check(square, np.arange(9))
    native(lambda a, k: (a * np.exp(k / 9)).sum(axis=1)).check(square.T, np.arange(9))
