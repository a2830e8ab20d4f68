"""Loads scripts, notebooks and packages from checkouts, changing nothing but a few sizes."""

import ast
import importlib
import json
import random
import re
import sys
import types
from pathlib import Path

import numpy as np


def headless():
    import matplotlib

    matplotlib.use("template")
    import matplotlib.pyplot as plt

    plt.savefig = lambda *args, **kwargs: None


def execute(source, path, sizes):
    tree = ast.parse(source, str(path))
    scope = next((n for n in tree.body if getattr(n, "name", "") == "main"), None)
    for name, value in sizes.items():  # The only change: the value first assigned to a name.
        body = (scope.body if scope else []) + tree.body
        node = next(
            n for n in body if isinstance(n, ast.Assign) and getattr(n.targets[0], "id", "") == name
        )
        node.value = ast.copy_location(ast.Constant(value), node.value)
    module = types.ModuleType(f"corpus_{Path(path).stem}_{len(sys.modules)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    seed()
    exec(compile(tree, str(path), "exec"), module.__dict__)
    return module


def load(path, **sizes):
    source = Path(path).read_text()
    if "matplotlib" in source:
        headless()
    return execute(source, path, sizes)


def load_cells(path, numbers, **sizes):
    """The numbered code cells of a notebook, without their magics, as one module.

    Its source is written to the current folder.
    """
    book = json.loads(Path(path).read_text())
    cells = [
        c for c in book.get("cells") or book["worksheets"][0]["cells"] if c["cell_type"] == "code"
    ]
    source = "\n".join("".join(cells[n].get("source") or cells[n]["input"]) for n in numbers)
    source = re.sub(r"(?m)^%.*", "", source)
    script = Path(Path(path).stem + ".py").resolve()
    script.write_text(source)
    return load(script, **sizes)


def library(root, name, skip_init=()):
    """Import from a clone. `skip_init` names packages whose `__init__` needs too much."""
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    for package in skip_init:
        stub = sys.modules.setdefault(package, types.ModuleType(package))
        stub.__path__ = [str(Path(root, *package.split(".")))]
    return importlib.import_module(name)


def seed():
    np.random.seed(1)
    random.seed(1)
