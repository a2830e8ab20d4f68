"""What import-linter cannot see: import cycles, and modules that are named in strings."""

import ast
import graphlib
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]


def name_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


FILES = {name_of(path): path for path in (ROOT / "tracelab").rglob("*.py")}
TREES = {name: ast.parse(path.read_text(encoding="utf-8")) for name, path in FILES.items()}


def imported_by(node):
    """At run time, also inside functions."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            inner = f"{node.module}.{alias.name}"
            yield inner if inner in FILES else node.module
    elif not (isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported_by(child)


def cycles(edges):
    """The strongly connected components, found by merging one cycle at a time."""
    groups = {name: frozenset([name]) for name in edges}
    while True:
        merged = {group: set() for group in groups.values()}
        for name, targets in edges.items():
            merged[groups[name]] |= {groups[each] for each in targets} - {groups[name]}
        try:
            graphlib.TopologicalSorter(merged).prepare()
        except graphlib.CycleError as error:
            cycle = frozenset().union(*error.args[1])
            groups |= dict.fromkeys(cycle, cycle)
        else:
            return [sorted(group) for group in merged if len(group) > 1]


def test_cycles_are_small_and_stay_in_their_folder():
    assert cycles({"a": {"b"}, "b": {"a", "c"}, "c": {"b"}, "d": {"a"}}) == [["a", "b", "c"]]
    edges = {name: FILES.keys() & imported_by(tree) for name, tree in TREES.items()}
    for cycle in cycles(edges):
        assert len(cycle) <= 10 and len({FILES[name].parent for name in cycle}) == 1, cycle


def named_in(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and str(node.value).startswith("tracelab."):
            name = node.value.removesuffix(".")  # An f-string may supply the rest.
            yield from [name] if name in FILES else []


def place(module, container, layers):
    for height, layer in enumerate(reversed(layers)):
        for part in layer.replace("|", " ").replace(":", " ").split():
            if f"{module}.".startswith(f"{container}.{part}."):
                return height, part if "|" in layer else ""
    return None


def goes_round(*modules):
    for contract in SETTINGS["contracts"]:
        for container in contract.get("containers", ()):
            own, other = (place(each, container, contract["layers"]) for each in modules)
            if own and other and own != other and own[0] <= other[0]:
                return True
    return False


def test_no_module_is_named_from_below():
    assert goes_round("tracelab.timeline.activity", "tracelab.notebook.progress")
    assert goes_round("tracelab.runtime.aot.packages", "tracelab.runtime.tools.report")
    assert not goes_round("tracelab.runtime.aot.packages", "tracelab.runtime.dispatch.compiled")
    named = [(module, other) for module, tree in TREES.items() for other in named_in(tree)]
    assert named and not [pair for pair in named if goes_round(*pair)]
