"""How library calls are found and typed, and what tracing them must leave alone."""

import importlib
import operator
import pkgutil
import random
import sys
import tracemalloc
import warnings

import numpy as np
import pytest

import tracelab
from docs.generate import captured
from tests.library.differential import compare, define
from tracelab import library
from tracelab.breaks import Unsupported
from tracelab.graph.builder import Builder
from tracelab.graph.ir import Op
from tracelab.graph.types import ArrayType, ScalarType, Size
from tracelab.library.core import break_kinds, registry

FLOAT = np.dtype(float)


def nodes_of(source):
    graph = tracelab.capture(define(source, ["x"]), np.ones(4))
    return [node for node in graph.body.walk() if node.op not in (Op.CHECKPOINT, Op.RETURN)]


def test_the_page_of_captured_functions_is_current():
    assert captured.PAGE.read_text(encoding="utf-8") == captured.page()


def test_every_entry_names_a_function():
    missing = set()
    for name, definition in registry.DEFINITIONS.items():
        found = (
            np.ndarray
            if definition.module == "ndarray"
            else importlib.import_module(definition.module)
        )
        for part in name[len(definition.module) + 1 :].split("."):
            found = getattr(found, part, None)
        found = getattr(found, "__func__", getattr(found, "fget", found)) if ":" in name else found
        if found is None or not (definition.module == "ndarray" or library.knows(found)):
            missing.add(name)
    assert missing <= {"math.fma", "math.sumprod"}  # These came with later versions of Python.


def test_every_module_of_rules_is_loaded():
    found = pkgutil.walk_packages(library.__path__, "tracelab.library.")
    assert {module.name for module in found} <= sys.modules.keys()


@pytest.mark.parametrize("order", [1, -1])
def test_a_rule_refines_a_listed_function(monkeypatch, order):
    monkeypatch.setattr(registry, "DEFINITIONS", {})
    steps = (
        lambda: registry.allow("ndarray", "f", registry.Kind.DATA),
        lambda: registry.rule("ndarray.f")(print),
    )
    for step in steps[::order]:
        step()
    expected = registry.Definition("ndarray.f", print, registry.Kind.DATA, native=True, fresh=True)
    assert registry.DEFINITIONS["ndarray.f"] == expected
    with pytest.raises(ValueError, match="listed twice"):
        steps[1]()


def test_functions_that_run_user_code_are_unknown():
    assert not library.knows(np.frompyfunc(abs, 1, 1))
    assert not library.knows(np.apply_over_axes)
    assert not library.knows(np.save)


@pytest.mark.parametrize(
    ("function", "shape", "expected"),
    [
        (np.sort, (10**5, 10**5), (10**5, 10**5)),
        (np.linalg.pinv, (10**6, 3), (3, 10**6)),
        (np.cov, (10**4, 10**6), (10**4, 10**4)),
    ],
)
def test_huge_arguments_are_typed_from_small_examples(function, shape, expected):
    builder = Builder()
    array = builder.value(ArrayType(FLOAT, shape))
    tracemalloc.start()
    result = library.call(builder, function, (array,), {})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.type == ArrayType(FLOAT, expected)
    assert peak < 10**7


def test_a_size_is_shared_only_where_it_is_certain():
    builder, size = Builder(), Size()
    signal, kernel = (builder.value(ArrayType(FLOAT, (dim,))) for dim in (size, 3))
    assert library.call(builder, np.sort, (signal,), {}).type.shape == (size,)
    assert library.call(builder, np.unique, (signal,), {}).type.shape != (size,)
    assert library.call(builder, np.convolve, (signal, kernel, "same"), {}).type.shape != (size,)


def test_gathers_by_one_mask_share_a_size():
    nodes = nodes_of("m = x > 0; (x[m], (x + 1)[m])")
    first, second = (node.results[0] for node in nodes if node.op is Op.GATHER)
    assert first.type.shape == second.type.shape


def test_an_augmented_assignment_to_a_slice_stores_once():
    assert [node.op for node in nodes_of("x[1:] += 1")] == [Op.VIEW, Op.UFUNC, Op.STORE]


def test_constants_fold_unless_they_signal():
    builder = Builder()
    assert library.call(builder, np.sqrt, (4,), {}) == 2.0
    assert not builder.block.nodes
    assert library.call(builder, np.sqrt, (-4,), {}).type == ScalarType(np.float64)


def test_tracing_does_not_repeat_a_once_only_warning():
    def warn():
        warnings.warn("once", UserWarning, stacklevel=1)

    with warnings.catch_warnings(record=True, action="default") as log:
        warn()
        filters = list(warnings.filters)
        nodes_of("np.polyfit(x, x, 20); np.log(0.0)")
        warn()
        assert warnings.filters == filters
    assert len(log) == 1


def test_tracing_draws_no_random_numbers():
    def states():
        return np.random.get_state()[1].tolist(), np.random.get_state()[2], random.getstate()

    before = states()
    nodes_of("np.random.seed(3); np.random.rand(4); random.seed(1); random.random()")
    nodes_of("scipy.stats.norm.rvs(), scipy.stats.poisson(2).rvs(3)")
    assert states() == before


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("x.tolist()", break_kinds.ARRAY_TO_PYTHON),
        ("x.resize(2)", break_kinds.UNKNOWN_ATTRIBUTE),
        ("np.random.shuffle([x[0], x[1]])", break_kinds.PYTHON_OBJECT_ARGUMENT),
        ("x.astype(object)", break_kinds.UNREPRESENTABLE_RESULT),
        ("x.shape = 2, 2", break_kinds.UNKNOWN_ATTRIBUTE),
        ("a = x * 2; b = np.asfortranarray(a); a.shape = 2, 2", break_kinds.UNKNOWN_ATTRIBUTE),
        ("np.pad(x, 1, np.random.seed)", break_kinds.PYTHON_OBJECT_ARGUMENT),
        ("np.cumsum(x, 0, None, x)", break_kinds.UNKNOWN_RESULT),
        ("scipy.ndimage.sobel(x, output=x)", break_kinds.UNKNOWN_RESULT),
        ("scipy.linalg.inv(np.diag(x), overwrite_a=True)", break_kinds.UNKNOWN_RESULT),
    ],
)
def test_refusals_name_their_cause(source, kind):
    with pytest.raises(tracelab.GraphBreakError, match=kind.code):
        nodes_of(source)


def test_a_callback_is_never_run():
    builder = Builder()
    array = builder.value(ArrayType(FLOAT, (3,)))
    with pytest.raises(Unsupported, match="could run any Python code"):
        library.call(builder, operator.mul, (array, library.Foreign(dict, None)), {})


def test_a_numba_function_is_typed_without_being_run():
    numba = pytest.importorskip("numba")

    @numba.njit
    def drain(x, rate=0.5):
        x[0] -= rate
        return x.sum(), x[::2] > 0

    backend = compare(lambda x: drain(x), lambda: {"x": np.ones(4, np.float32)})
    assert backend.calls == {"drain"}
