"""What a session says about real `torch.compile` traces."""

import collections
import dataclasses
import dis
import gzip
import json
import os
import subprocess
import sys

import pytest

pytest.importorskip("torch")

import torch
from torch._dynamo import exc

import tracelab
from tests.dynamo import programs
from tests.dynamo.programs import compiled, recorded


def line_of(session, text):
    lines = session.lines
    return int(lines[lines.text.str.contains(text, regex=False)].line.iloc[0])


def states(session, function):
    steps = session.steps
    return [session.state(step) for step in steps[steps.function == function].step]


def changes(session):
    return {tuple(row) for row in session.recompiles[["source", "expected", "actual"]].values}


@pytest.fixture(scope="module")
def gated():
    torch.manual_seed(0)
    return recorded(programs.Gated(), [torch.ones(4, 8)], [torch.ones(5, 8)])


def test_every_instruction_that_dynamo_traces_is_a_step(monkeypatch):
    base, seen = torch._dynamo.symbolic_convert.InstructionTranslatorBase, []

    def step(self, original=base.step):
        seen.append((self.instructions[self.instruction_pointer].opname, len(self.stack)))
        return original(self)

    monkeypatch.setattr(base, "step", step)
    session = programs.nested_break()
    assert [(op, len(session.state(n).stack)) for n, op in enumerate(session.steps.opname)] == seen


def test_instructions_read_as_dis_gives_them():
    def f(x, names):
        x += 0 if "a" not in names and names is not None else 7
        return x.sum(dim=0) * -2.5

    steps = recorded(f, [torch.ones(2), ("b",)]).steps
    named = steps[steps.opname.str.contains("CONST|_OP|FAST")]
    known = {(each.opname, each.argrepr) for each in dis.get_instructions(f)}
    shown = set(zip(named.opname, named.argrepr, strict=True))
    assert {("LOAD_CONST", "0"), ("BINARY_OP", "+="), ("CONTAINS_OP", "not in")} <= shown
    assert {text for _, text in shown - known} <= {"not in", "is", "is not", "None"}


def test_values_are_in_the_users_words(gated):
    shown = {
        str(value)
        for state in states(gated, "Gated.forward")
        for value in (*state.stack, *state.locals.values())
    }
    assert {"self.layers[1]: Linear", "Tensor float32[4, 8]", "Tensor float32[4, 8] x"} <= shown
    assert any(text.startswith("Tensor float32[s") for text in shown)
    assert not any("Variable" in text or "L[" in text for text in shown)
    folded = {code.qualname for trace in gated.traces for code in trace.codes if not code.user}
    assert "Linear.forward" in folded and "Gated.forward" not in folded


def test_a_change_in_place_shows_in_the_callers_too():
    def grow(items, x):
        items.append(1)
        x.unsqueeze_(0)
        return x

    def f(x):
        items, y = [], x + 1
        return grow(items, y) * len(items)

    session = recorded(f, [torch.ones(2)])
    first, *_, last = states(session, f"{grow.__qualname__}")
    assert [str(each.frames[0].locals["items"]) for each in (first, last)] == ["[]", "[1]"]
    assert [each.frames[0].locals["y"].type for each in (first, last)] == [
        "Tensor float32[2]",
        "Tensor float32[1, 2]",
    ]


def test_cells_have_contents_roles_and_scopes():
    model = programs.make_model({"bias": torch.ones(8), "scale": 2})
    session = recorded(model, [torch.ones(4, 8)])
    cells = session.cells[session.cells.name == "calls"]
    assert list(cells.role) == ["passes", "passes", "uses"] and set(cells.scope) == {"make_model"}
    assert cells.cell.nunique() == 1 and list(cells.writes) == [0, 0, 1]
    assert [str(session.state(step).cells["calls"]) for step in (0, -1)] == ["0", "1"]


def test_the_graph_has_shapes_modules_steps_and_lines(gated):
    trace = gated.traces[0]
    linear = next(node for node in trace.nodes if node.label == "linear")
    assert linear.type == "float32[4, 8]" and linear.line == line_of(gated, "layers[0]")
    assert gated.state(linear.step).chain == "Gated.forward > Linear.forward"
    clusters = gated.document()["views"]["graphs"][0]["clusters"]
    (cluster,) = [each for each in clusters if each["label"] == "self.layers[0]: Linear"]
    inside = {node.label for node in trace.nodes if node.id in cluster["nodes"]}
    assert inside == {"self.layers[0].weight", "self.layers[0].bias", "linear"}
    assert "torch._C._nn.linear(" in trace.graph_source
    assert "__compiled_fn" in trace.listings[0].text


def test_breaks_have_number_reason_hints_stack_and_resumption(gated):
    branch = gated.document()["views"]["breaks"][1]
    assert (branch["code"], branch["title"]) == ("GB0170", "Data-dependent branching")
    assert "torch.cond" in branch["hint"] and branch["line"] == line_of(gated, "if x.sum()")
    assert branch["resumed"]["function"] == "Gated.forward"
    assert branch["resumed"]["line"] > branch["line"]

    session = programs.nested_break()
    (nested,) = session.document()["views"]["breaks"]
    assert [name for name, _, _ in nested["stack"]] == ["network", "block", "report"]
    assert nested["line"] == line_of(session, "print(") and len(nested["occurrences"]) == 3
    assert session.state(nested["step"]).chain == "network > block > report"
    assert list(session.traces[0].labels.values()) == ["network, abandoned", "network, restarted"]
    verdicts = dict(session.lines[["line", "verdict"]].values)
    assert verdicts[line_of(session, "block(x) * 3")] == "python"
    assert verdicts[line_of(session, "x = x + 1")] == "library"


def test_skipped_frames_say_why():
    def label(count):
        print(end="")
        return count + 1

    def looped(x):
        for _ in range(2):
            x = programs.scaled(x, x) + label(1)
        return x

    session = recorded(looped, [torch.ones(2, 2)])
    reasons = dict(session.lines[["line", "reason"]].values)
    assert "graph break in loop" in reasons[line_of(session, "for _ in")]
    assert "no tensor" in reasons[line_of(session, "count + 1")]
    assert "in the graph" in reasons[line_of(session, "x @ weights")]


def test_the_rest_of_a_frame_that_cannot_resume_is_python():
    def f(x):
        x = x.sin() + 1
        y = x * 2
        try:
            print(end="")
        finally:
            y = y + 1
        return y - 1

    session = recorded(f, [torch.ones(2)])
    verdicts = dict(session.lines[["line", "verdict"]].values)
    assert verdicts[line_of(session, "x * 2")] == "library"
    assert verdicts[line_of(session, "y - 1")] == "python"


def test_every_failed_guard_of_every_entry_and_the_limit():
    session = programs.batches()
    assert len(session.recompiles) == sum(range(9)) and set(session.recompiles.source) == {
        "x.shape"
    }
    assert ("x.shape", "(16, 8)", "(17, 8)") in changes(session)
    assert "scaled reached recompile_limit (8)" in str(session)
    guard = session.guards.query("source == 'x.shape'").iloc[0]
    assert (guard.check, guard.line) == ("== (16, 8)", line_of(session, "x @ weights"))


@dataclasses.dataclass
class Settings:
    mode: str
    sizes: list
    extra: object = None


def test_all_that_changed_is_listed_not_only_the_first():
    def f(x, settings, flag):
        scale = 2 if settings.mode == "a # b" and flag and settings.extra is None else 3
        return x * scale * len(settings.sizes)

    first = torch.ones(2), Settings("a # b", [1]), True
    second = torch.ones(3, dtype=torch.float64), Settings("c", [1, 2], 5), False
    assert changes(recorded(f, first, second, dynamic=False)) == {
        ("x.shape", "(2,)", "(3,)"),
        ("x.dtype", "float32", "float64"),
        ("settings.mode", "'a # b'", "'c'"),
        ("settings.sizes", "length 1", "2"),
        ("settings.extra", "None", "5"),
        ("flag", "True", "False"),
    }


def test_recompiles_for_state_sizes_closures_aliases_and_dicts():
    def grad_mode():
        f = compiled(lambda x: x + 1)
        f(torch.ones(2))
        with torch.no_grad():
            f(torch.ones(2))

    def symbolic():
        f = compiled(lambda x: x + 1 if x.shape[0] > 4 else x - 1, dynamic=True)
        f(torch.ones(6)), f(torch.ones(3))

    def closure():
        f = compiled(lambda model, x: model(x))
        for scale in ("2", "3"):
            f(programs.make_model({"bias": 1, "scale": int(scale)}), torch.ones(2))

    def alias():
        f, a = compiled(lambda x, y: x + y), torch.ones(2)
        f(a, torch.ones(2)), f(a, a)

    def keys():
        f = compiled(lambda x, d: x + sum(d.values()), dynamic=False)
        f(torch.ones(2), {"a": 1}), f(torch.ones(3), {"a": 1, "b": 2})

    def module():
        model = programs.Transformer(1)
        f = compiled(model)
        f(torch.ones(1, 2, dtype=torch.long))
        model.layers[0].dropout1.p = 0.5
        f(torch.ones(1, 2, dtype=torch.long))

    found = {}
    for program in (grad_mode, symbolic, closure, alias, keys, module):
        torch._dynamo.reset()
        with tracelab.record(dynamo=True) as session:
            program()
        found[program.__name__] = sorted(changes(session))
    assert found["grad_mode"] == [("global state", "grad_mode=True", "False")]
    assert found["symbolic"] == [("x.size()[0]", "5 <= x.size()[0]", "3")]
    assert found["closure"] == [("model.<closure>.params['scale']", "2", "3")]
    assert "Duplicate tensor" in found["alias"][0][2]
    assert len(found["keys"]) == 2 and "len(d)" in found["keys"][0][2]
    assert found["module"] == [("self.layers[0].dropout1.p", "0.1", "0.5")]


def test_an_entry_from_before_the_recording_is_explained_too():
    torch._dynamo.reset()
    f = compiled(programs.scaled)
    f(torch.ones(2, 3), torch.ones(3, 3))
    with tracelab.record(dynamo=True) as session:
        f(torch.ones(4, 3), torch.ones(3, 3))
    assert changes(session) == {("x.shape", "(2, 3)", "(4, 3)")}
    assert session.recompiles.entry.max() < 0


@pytest.mark.parametrize("fullgraph", [False, True])
def test_a_missing_key_opens_at_its_step(fullgraph):
    session = programs.missing_key(fullgraph=fullgraph)
    failure = session.failure
    assert failure.type == ("Unsupported" if fullgraph else "KeyError")
    assert failure.function.endswith("shifted") and failure.line == line_of(session, '["bias"]')
    assert failure.details["source"] == "params (closure of make_model)"
    assert (failure.details["key"], failure.details["keys"]) == ("'bias'", "'biases', 'scale'")
    assert session.state(failure.step).chain == "layer > activation > shifted"
    assert str(failure.frames[-1].cells["params"]) == "{'biases': Tensor float32[8], 'scale': 2}"


def test_a_fault_in_a_handler_opens_at_its_step():
    session = programs.injected_fault()
    failure = session.failure
    assert failure.type == "InternalTorchDynamoError" and failure.function.endswith("shifted")
    assert failure.frames[-1].opname == "STORE_DEREF" and "params" in failure.frames[-1].cells
    assert '{}["injected"]' in session.to_markdown()


def test_a_suppressed_fault_is_no_failure_but_is_shown():
    model = programs.make_model({"bias": torch.ones(8), "scale": 2})
    with programs.faulty_handler("STORE_DEREF"), torch._dynamo.config.patch(suppress_errors=True):
        session = recorded(model, [torch.ones(4, 8)])
    assert session.failure is None and session.error is None
    assert session.document()["views"]["failure"]["internal"]


def test_a_back_end_failure_keeps_its_graph():
    def broken(module, inputs):
        raise ValueError("no kernel")

    ones = [torch.ones(2, 2)] * 2
    session = recorded(programs.scaled, ones, backend=broken, raises=exc.BackendCompilerFailed)
    assert "no kernel" in session.failure.message and session.failure.function == "scaled"
    assert session.failure.step == session.step_count - 1 and session.graphs.ops[0] == 2


def test_a_failure_inside_torch_is_blamed_on_the_users_line_even_if_caught():
    torch._dynamo.reset()
    with tracelab.record(dynamo=True) as session:
        with pytest.raises(RuntimeError):
            compiled(programs.Gated(), fullgraph=True)(torch.ones(4, 7))
        failure = session.failure
        assert (failure.function, failure.frames[-1].name) == ("Gated.forward", "Linear.forward")
        compiled(programs.scaled)(torch.ones(2, 2), torch.ones(2, 2))
    assert session.failure is None


def test_generators_higher_order_operators_and_odd_values():
    Pair = collections.namedtuple("Pair", "a b")

    class Loud:
        def __repr__(self):
            raise AssertionError("the user's code ran")

    def halves(x):
        yield x[:1]
        yield x[1:]

    def f(x, loud, table):
        pair = Pair(*(part * 2 for part in halves(x)))
        seen = [{1, 2} | set(range(3)), loud]
        with torch.no_grad():
            y = torch.cond(x.sum() > 0, lambda v: v.sin(), lambda v: v.cos(), (pair.a,))
        try:
            return y + table["absent"]
        except KeyError:
            return y + len(seen) + collections.defaultdict(int)[0]

    session = recorded(f, [torch.ones(2), Loud(), collections.OrderedDict(a=1)], fullgraph=True)
    nodes = {node.label: node for node in session.traces[0].nodes}
    assert nodes["sin"].parent == nodes["cond_true_0"].id and nodes["sin"].inputs
    assert session.failure is None and session.traces[0].failure is None
    last = session.state(-1).frames[0].locals
    assert (str(last["loud"]), last["pair"].type) == ("Loud", "Pair")
    assert all(state.frames[0].name == "f" for state in states(session, halves.__qualname__))


def test_tables_diff_and_exports_and_a_file_that_opens_without_torch(gated, tmp_path):
    gated.save(tmp_path / "gated.tracelab")
    loaded = tracelab.load(tmp_path / "gated.tracelab")
    for name in ("steps", "frames", "cells", "graphs", "guards", "breaks", "recompiles", "lines"):
        assert getattr(loaded, name).equals(getattr(gated, name))
    assert loaded.document()["traces"] == gated.document()["traces"]
    assert tracelab.diff(gated, loaded).empty
    assert "break" in set(tracelab.diff(gated, programs.batches()).kind)
    assert "self.layers[0]: Linear" in gated.to_dot() and "GB0170" in gated.to_markdown()
    gated.to_chrome_trace(tmp_path / "trace.json")
    assert "self.layers[0]: Linear" in (tmp_path / "trace.json").read_text()

    script = (
        "import sys; sys.modules['torch'] = None; import tracelab\n"
        "session = tracelab.load(sys.argv[1]); print(session); session.to_html(sys.argv[2])"
    )
    command = [sys.executable, "-c", script, tmp_path / "gated.tracelab", tmp_path / "gated.html"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed.strip() == str(gated)


def test_a_file_without_values_has_none_and_secrets_are_masked(monkeypatch):
    monkeypatch.setenv("API_TOKEN", "sk-4f9a8b7c6d5e")

    def f(x, name, token, table):
        if name == "Wolfeschlegel" and token:
            x = x * 73519  # Hausenberger
        torch._dynamo.graph_break(msg=name + token)
        return x + table[name]

    token = os.environ["API_TOKEN"]
    calls = [
        (torch.ones(2), name, token, {"Wolfeschlegel": 86243})
        for name in ("Wolfeschlegel", "Zebedee")
    ]
    session = recorded(f, *calls, raises=KeyError)
    whole, bare = (gzip.decompress(session.to_bytes(each)).decode() for each in (True, False))
    assert token not in whole
    bare = json.dumps(json.loads(bare, parse_float=lambda _: 0))  # Timings have digits too.
    for private in ("Wolfeschlegel", "Zebedee", "73519", "86243", "Hausenberger"):
        assert private in whole and private not in bare
    assert "Tensor float32[2]" in bare


def test_inductors_code_for_both_directions():
    torch._dynamo.reset()
    weights = torch.ones(4, 4, requires_grad=True)
    with tracelab.record(dynamo=True) as session:
        # Products go to a library, so no C++ compiler is run.
        torch.compile(lambda x, w: x @ w)(torch.ones(4, 4), weights).backward(torch.ones(4, 4))
    listings = {each.title: each.text for each in session.traces[0].listings}
    assert list(listings) == ["Bytecode", "Inductor", "Inductor, backward"]
    assert "Source Nodes: [matmul]" in listings["Inductor"]
    assert torch._inductor.graph.GraphLowering.save_output_code is None
