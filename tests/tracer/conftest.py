import importlib.util
import sys
from pathlib import Path


def cases_in(pattern):
    cases = {}
    for path in sorted(Path(__file__).parent.glob(pattern)):
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        cases |= {name: each for name, each in vars(module).items() if name.startswith("case_")}
    return cases


def pytest_generate_tests(metafunc):
    """A test that takes `case` gets each `case_*` function of the files that its module names."""
    if "case" in metafunc.fixturenames:
        cases = cases_in(metafunc.module.CASE_FILES)
        metafunc.parametrize("case", cases.values(), ids=list(cases))
