"""`session.failure` is what really happened, wherever it happened."""

import collections
import contextlib
import gc
import inspect
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest

import tracelab
from tracelab.runtime.support import postmortem

X = np.ones(3)


def failure_of(function, *args, backend="eager"):
    return tracelab.explain(tracelab.jit(function, backend=backend), *args).failure


def text_at(place):
    return inspect.getsource(inspect.getmodule(text_at)).splitlines()[place.line - 1].strip()


def shown(variables):
    return {name: str(value) for name, value in variables.items()}


def make_loop(table):
    def run(v):
        def layer(i):
            def add():
                return v + table[i]

            return add()

        for i in range(1000):
            v = layer(i)
        return v

    return run


def test_a_key_that_is_missing_on_trip_700(tmp_path):
    session = tracelab.explain(make_loop({i: 1.0 for i in range(1000) if i != 700}), X)
    session.save(tmp_path / "s")
    for each in (session, tracelab.load(tmp_path / "s"), pickle.loads(pickle.dumps(session))):
        failure = each.failure
        assert (failure.type, failure.message, failure.real) == ("KeyError", "700", True)
        assert [frame.name for frame in failure.frames] == ["run", "layer", "add"]
        assert text_at(failure) == "return v + table[i]"
        assert shown(failure.frames[-1].cells)["i"] == shown(failure.frames[0].locals)["i"] == "700"
        assert failure.details["keys"].startswith("0, 1, 2") and "999 in all" in str(failure)
        assert failure.details["source"] == "table (closure of make_loop)"
        assert (failure.details["nearest"], failure.details["trip"]) == ("699", "i = 700")
        traced = each.state(failure.step).frames
        assert [f.offset for f in traced] == [f.offset for f in failure.frames]


def test_the_item_of_a_long_list_that_failed():
    def total(rows):
        def price(row):
            return row["price"]

        return sum([price(row) for row in rows])

    rows = [{"price": 1.0} for _ in range(1000)]
    rows[699] = {"Price ": 2.0, "name": "x"}
    failure = failure_of(total, rows)
    assert text_at(failure) == 'return row["price"]'
    assert (failure.details["keys"], failure.details["nearest"]) == ("'Price ', 'name'", "'Price '")

    def look_up(names, prices):
        result = 0.0
        for name in names:
            result += prices[name]
        return result

    names = [f"item{n}" for n in range(1000)]
    failure = failure_of(look_up, names, dict.fromkeys(names[:699], 1.0))
    assert failure.details["trip"] == "name = 'item699' (item 699 of names)"


def test_a_key_that_is_deleted_in_a_loop_that_prints():
    def drain(x, table):
        for i in range(1000):
            print(end="")
            if i == 700:
                del table["k"]
            x = x + table["k"]

    failure = failure_of(drain, X, {"k": 1.0, "other": 2.0})
    assert (failure.details["keys"], failure.details["trip"]) == ("'other'", "i = 700")


def test_a_branch_that_never_ran_is_not_blamed():
    def scale(x, a):
        if x.sum() > 0:
            return x * a["up"]
        return x * a["down"]

    session = tracelab.explain(tracelab.jit(scale, backend="eager"), -X, {})
    failure = session.failure
    assert (text_at(failure), failure.details["key"]) == ('return x * a["down"]', "'down'")
    assert session.steps.line[failure.step] == failure.line


def test_the_latest_call_counts():
    pick = tracelab.jit(lambda x, key, table={"a": 1.0}: x * table[key], backend="eager")
    for key in "cdcada":
        with contextlib.suppress(KeyError):
            pick(X, key)
        failure = pick.session.failure
        if key == "a":
            assert failure is None and pick.session.document()["views"]["failure"] is None
            assert "raised" not in str(pick.session)
        else:
            assert failure.message == failure.details["key"] == repr(key)
            assert str(pick.session.state(failure.step).locals["key"]) == repr(key)
    assert type(pick.session.error) is KeyError


def test_only_the_exception_that_escaped_counts():
    compiled = tracelab.jit(lambda table: table["caught"], backend="eager")
    with tracelab.record() as survived, contextlib.suppress(KeyError):
        compiled({})
    with pytest.raises(KeyError), tracelab.record() as died:
        with contextlib.suppress(KeyError):
            compiled({"x": 1})
        {"later": 1}["fatal"]
    assert survived.failure is None
    assert (died.failure.message, died.failure.step) == ("'fatal'", -1)


@pytest.mark.parametrize("backend", ["eager", "numba"])
def test_the_operation_that_raised_and_not_the_last_on_its_line(backend):
    def gather(a, idx):
        s = 0.0
        for i in range(len(idx)):
            s += a[idx[i]] * 2.0
        return s

    def roots(u, v):
        with np.errstate(all="raise"):
            return np.sqrt(u) + np.log(v)

    for function, args, culprit in (
        (gather, (X, np.array([0] * 50 + [7])), "a[idx[i]]"),
        (roots, (-X, X), "np.sqrt(u)"),
    ):
        session = tracelab.explain(tracelab.jit(function, backend=backend), *args)
        document, failure = session.document(), session.failure
        steps = document["traces"][0]["steps"]
        code = document["codes"][0]
        line, start, _, end = code["columns"][steps["instruction"][failure.step]]
        assert code["source"][line - code["first_line"]][start:end] == culprit
    details = failure_of(gather, X, np.array([0, 7])).details
    assert (details["index"], details["size"], details["trip"]) == ("7", "float64[3]", "i = 1")


def make_trainer(cfg):
    def outer(x):
        def inner():
            return x * cfg["opt"]["lr"]

        return inner()

    return outer


class Model:
    def __init__(self, settings):
        self.settings = settings

    def run(self, x, flag):
        return x * self.settings["gain" if flag else "loss"]


def test_whose_container_it_was():
    nested = failure_of(make_trainer({"opt": {"rate": 1}}), X).details
    assert (nested["source"], nested["keys"]) == ("cfg['opt'] (closure of make_trainer)", "'rate'")

    for settings in (collections.ChainMap({"gains": 1}, {"b": 2}), {"gains": 1, "b": 2}):
        failure = failure_of(Model(settings).run, X, True)
        assert failure.function == "Model.run" and failure.step >= 0
        assert failure.details["source"] == "self.settings (argument of Model.run)"
        assert (failure.details["keys"], failure.details["nearest"]) == ("'gains', 'b'", "'gains'")

    column = failure_of(lambda table: table["prise"], pd.DataFrame({"price": [1.0]}))
    assert (column.file, column.details["nearest"]) == (__file__, "'price'")
    assert failure_of(lambda d: d.pop("k"), {"j": 1}).details["keys"] == "'j'"


def test_an_exception_that_outlives_its_graph_has_its_variables():
    def guarded(x, table):
        def find(key):
            scaled = x * 2
            return scaled + table[key]

        try:
            return find("b")
        finally:
            print(end="")

    failure = failure_of(guarded, X, {"a": 1})
    assert shown(failure.frames[-1].locals) == {"key": "'b'", "scaled": "not kept"}
    assert failure.details["keys"] == "'a'"


def test_a_variable_that_the_compiler_let_go_of_is_said_to_be():
    def check(x, out):
        e = np.sqrt(x)
        is_bad = np.isnan(e).any()
        out[0] = 1.0
        assert not is_bad
        later = 1
        return later

    with np.errstate(all="ignore"):
        held = shown(failure_of(check, -X, np.zeros(2)).frames[-1].locals)
    assert held["e"] in ("float64[3]", "not kept") and "later" not in held


def test_two_closures_of_one_factory_have_cells_of_their_own():
    def wrap(inner, n):
        def call(x):
            return inner(x) * n

        return call

    session = tracelab.explain(wrap(wrap(lambda x: {}[0], 1), 2), X)
    frames = session.document()["failure"]["scene"]["frames"]
    assert frames["cells"]["name"] == ["inner", "n", "inner", "n"]
    assert [str(frame.cells["n"]) for frame in session.failure.frames[:2]] == ["2", "1"]


def test_describing_runs_no_code_of_the_users_and_keeps_no_array():
    ran = []

    class Loud:
        def __getattribute__(self, name):
            ran.append(name)
            raise AttributeError(name)

        __repr__ = __str__ = __len__ = __iter__ = __eq__ = lambda *_: ran.append("special")
        __hash__ = object.__hash__

    @tracelab.disable
    def fail(array, loud, table):
        for _ in [loud]:
            return table["missing"]

    array, loud = np.ones(3), Loud()
    alive, table = weakref.ref(array), {loud: array}
    gc.disable()
    try:
        with contextlib.suppress(KeyError), tracelab.record() as session:
            fail(array, loud, table)
        del array, table
        assert (alive(), ran) == (None, [])
    finally:
        gc.enable()
    assert session.failure.details["keys"] == "<Loud>" and ran == []


def test_a_function_that_keeps_raising_gives_places_without_variables(monkeypatch):
    monkeypatch.setattr(postmortem, "_BURST_SECONDS", 0.0)
    compiled = tracelab.jit(lambda table: table["k"], backend="eager")
    with pytest.raises(KeyError):
        compiled({})
    failure = compiled.session.failure
    assert (failure.message, shown(failure.frames[0].locals)) == ("'k'", {"table": "not kept"})


def test_without_values_the_frames_keep_only_names_and_types():
    session = tracelab.explain(make_trainer({"opt": {"sekret": 123456}}), X)
    text = str(session.document(values=False))
    assert "sekret" not in text and "123456" not in text and "closure of make_trainer" in text


def rebinds(table):
    try:
        return table["b"]
    finally:
        table = {"other": 2}


def repairs(table):
    try:
        return table["b"]
    except KeyError:
        table["b"] = 0
        raise


def raises_later(table):
    for name in "ba":
        try:
            table[name]
        except KeyError as error:
            saved = error
    raise saved


def raises_at_once(table):
    for name in "ba":
        try:
            table[name]
        except KeyError as error:
            raise error


def pops_from_a_chain(table):
    chain = collections.ChainMap(table)
    chain.pop("b")


class Redirecting:
    table = {"wrong": 1}  # noqa: RUF012

    def __getattribute__(self, name):
        return {}


def is_redirected(table):
    owner = Redirecting()
    return owner.table["b"]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (rebinds, {}),
        (repairs, {}),
        (raises_later, {}),
        (raises_at_once, {"keys": "'a'", "trip": "name = 'b'"}),
        (pops_from_a_chain, {"keys": "'a'"}),
        (is_redirected, {}),
    ],
)
def test_details_say_only_what_held_at_the_lookup(function, expected):
    details = failure_of(function, {"a": 1}).details
    details.pop("source", None)
    assert details == {"key": "'b'", **expected}


def test_a_container_is_found_without_comparing_or_hashing_the_users_objects():
    compared = []

    class Unhashable(type):
        __hash__ = None

    class Table(metaclass=Unhashable):
        __getitem__ = {}.__getitem__

    class Key(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            compared.append(other)
            return True

    assert failure_of(lambda: (table := Table()) and table["b"]).details["key"] == "'b'"
    tables = {Key("a"): {}}
    with pytest.raises(KeyError) as caught:
        tables["a"]["b"]
    postmortem.record_failure([tracelab.Session()], caught.value)
    assert compared == ["a"]


def test_a_fault_in_describing_leaves_the_programs_exception(monkeypatch):
    monkeypatch.setattr(postmortem, "explain", lambda *_: 1 / 0)
    failure = failure_of(rebinds, {})
    assert (failure.type, failure.function) == ("KeyError", "rebinds")


def test_the_nearest_number_is_not_hidden_by_its_text():
    assert failure_of(lambda d: d[8], {7: 1, "7": 2, 100: 3}).details["nearest"] == "7"
