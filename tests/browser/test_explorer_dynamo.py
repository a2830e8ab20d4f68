"""Finding things by clicking, in real traces of `torch.compile`."""

import pytest
from playwright.sync_api import expect

pytest.importorskip("torch")

from tests.browser.driver import current_row, open_view, press
from tests.dynamo import programs


def group(explorer, name):
    return explorer.get_by_role("group", name=name, exact=True)


def crumbs(explorer):
    return explorer.get_by_role("navigation", name="Call stack").get_by_role("button")


@pytest.mark.parametrize("fullgraph", [False, True])
def test_the_scope_of_a_missing_key_three_closures_deep(exported, fullgraph):
    explorer = exported(programs.missing_key(fullgraph=fullgraph))
    expect(group(explorer, "Failure")).to_contain_text("keys present 'biases', 'scale'")
    if not fullgraph:
        press(explorer, "Show the traced step")
    expect(crumbs(explorer)).to_contain_text(["layer", "activation", "shifted"])
    expect(current_row(explorer, "Source")).to_contain_text('params["bias"]')
    expect(current_row(explorer, "Bytecode")).to_contain_text("BINARY_")
    cell = group(explorer, "Cells").get_by_role("button", name="params")
    expect(cell).to_contain_text("from make_model")
    cell.click()
    press(explorer, "Show in Closures")
    panel = explorer.get_by_role("tabpanel")
    expect(panel).to_contain_text("{'biases': Tensor float32[8], 'scale': 2}")
    expect(panel).to_contain_text("make_model")


def test_which_size_caused_a_recompile(exported):
    explorer = exported(programs.batches())
    expect(explorer).to_contain_text("reached recompile_limit (8)")
    expect(group(explorer, "Compile time by frame")).to_contain_text("scaled [0/1]")
    press(explorer, "Why it recompiled")
    panel = explorer.get_by_role("tabpanel")
    panel.get_by_role("button", name="x.shape: (16, 8) → (17, 8)").click()
    expect(current_row(explorer, "Guards")).to_contain_text("== (16, 8)")
    panel.get_by_role("button", name="Assumed at").last.click()
    expect(current_row(explorer, "Source")).to_contain_text("x @ weights")
    expect(group(explorer, "Locals")).to_contain_text("Tensor float32[16, 8]")


def test_the_line_of_a_nested_break(exported):
    explorer = exported(programs.nested_break())
    details = group(open_view(explorer, "Breaks"), "Break")
    expect(details).to_contain_text("GB0059")
    expect(details).to_contain_text("reorderable_logging_functions")
    frames = group(details, "Call stack").get_by_role("button")
    expect(frames).to_contain_text(["network", "block", "report"])
    frames.last.click()
    expect(current_row(explorer, "Source")).to_contain_text('print("mean", y.mean())')
    expect(crumbs(explorer)).to_contain_text(["network, abandoned", "block", "report"])


def test_it_opens_at_a_fault_in_one_of_dynamos_handlers(exported):
    explorer = exported(programs.injected_fault())
    failure = group(explorer, "Failure")
    expect(failure).to_contain_text("InternalTorchDynamoError: KeyError: injected")
    expect(failure).to_contain_text("a fault in torch.compile")
    expect(current_row(explorer, "Bytecode")).to_contain_text("STORE_DEREF calls")
    expect(group(explorer, "Cells")).to_contain_text("params")
    press(failure, "Traceback")
    expect(failure).to_contain_text('{}["injected"]')
    crumbs(explorer).first.click()
    expect(current_row(explorer, "Source")).to_contain_text("return activation(")


def test_torchs_frames_are_stepped_over_and_nodes_lead_to_lines(exported):
    explorer = exported(programs.recorded(programs.Gated(), [programs.torch.ones(4, 8)]))
    open_view(explorer, "Steps")
    for _ in range(4):
        press(explorer, "Step into")
        expect(crumbs(explorer)).to_have_count(1)
    panel = open_view(explorer, "Code")
    panel.get_by_role("combobox", name="Trace").select_option(index=0)
    panel.get_by_role("option").filter(has_text="torch._C._nn.linear(").click()
    expect(current_row(explorer, "Your source")).to_contain_text("self.layers[0](x)")
    press(panel, "Show in graph")
    expect(explorer.locator("svg .tl-cluster")).to_contain_text(["self.layers[0]: Linear"])
    expect(group(explorer, "Node")).to_contain_text("float32[4, 8]")
