import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tracelab import disk
from tracelab.backend import elements  # noqa: F401 - it provides the symbols `vector.*`
from tracelab.backend.machine.code import compile_module, export_code, forget_code, import_code
from tracelab.errors import PackageError
from tracelab.settings import config

ROOT = Path(__file__).parents[2]
# It links to a shared module, the C library and CPython.
SOURCE = """
declare double @vector.exp.64.1(double)
declare double @cbrt(double)
declare ptr @PyFloat_FromDouble(double)
define ptr @f(ptr %self, ptr %args, i64 %count) {
  %x = sitofp i64 %count to double
  %power = call double @vector.exp.64.1(double %x)
  %root = call double @cbrt(double %power)
  %result = call ptr @PyFloat_FromDouble(double %root)
  ret ptr %result
}
"""
PRELUDE = f"""
import sys
from tracelab import disk
from tracelab.backend import elements  # It provides the symbols `vector.*`.
from tracelab.backend.machine import process
from tracelab.backend.machine.code import compile_module, import_code
SOURCE = {SOURCE!r}
"""
USE = """
code = compile_module(SOURCE, "key")
print(code.builtin("f")(), code.cached, process._process is not None)
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "cache_dir", tmp_path / "cache")
    monkeypatch.setenv("TRACELAB_CACHE_DIR", str(tmp_path / "cache"))
    forget_code()


def start(script):
    command = [sys.executable, "-c", PRELUDE + script]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)


def run(script):
    return start(script).communicate(timeout=120)[0].strip()


def test_a_second_process_loads_without_the_compiler():
    code = compile_module(SOURCE, "key")
    assert not code.cached
    assert compile_module(lambda: pytest.fail("built again"), "key") is code
    assert run(USE) == "1.0 True False"


def test_the_disk_can_be_left_alone():
    assert compile_module(SOURCE, "key", use_disk_cache=False).builtin("f")() == 1
    assert disk.info().entries == 0


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:-1] + bytes([b[-1] ^ 1])]
)
def test_a_damaged_entry_is_rebuilt(damage):
    compile_module(SOURCE, "key")
    for path in disk.directory().iterdir():
        path.write_bytes(damage(path.read_bytes()))
    for cached in (False, True):
        forget_code()
        code = compile_module(SOURCE, "key")
        assert (code.cached, code.builtin("f")()) == (cached, 1)
    assert "cbrt" in code.assembly()


def test_a_killed_writer_leaves_no_entry():
    writer = start("import os; os.replace = lambda *_: os._exit(9); disk.write('key', b'data')")
    writer.communicate(timeout=120)
    assert writer.returncode == 9
    assert disk.read("key") is None
    assert disk.clear() == 0
    assert not list(disk.directory().iterdir())


def test_eight_processes_fill_one_cache():
    disk.directory().mkdir(mode=0o700, parents=True)  # A finding is stored only once it is there.
    outputs = [process.communicate(timeout=240)[0] for process in [start(USE) for _ in range(8)]]
    assert [output.split()[0] for output in outputs] == ["1.0"] * 8
    # The module, the one that it links to, and the finding that LLVM works.
    assert len(list(disk.directory().iterdir())) == disk.info().entries == 3
    assert compile_module(SOURCE, "key").cached


def test_an_unusable_directory_costs_only_the_caching(tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert compile_module(SOURCE, "key").builtin("f")() == 1
    assert disk.info().entries == disk.clear() == 0


def test_a_full_disk_leaves_nothing_behind(monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    disk.write("key", b"data")
    assert not list(disk.directory().iterdir())


@pytest.mark.skipif(os.name != "posix", reason="POSIX permissions")
def test_only_a_private_directory_is_trusted():
    disk.write("key", b"data")
    assert stat.S_IMODE(disk.directory().stat().st_mode) == 0o700
    assert disk.read("key") == b"data"
    disk.directory().chmod(0o777)
    assert disk.read("key") is None


def test_the_least_recently_used_entries_go_first(monkeypatch):
    monkeypatch.setattr(disk, "LIMIT", 3500)
    for key in "abc":
        disk.write(key, bytes(1000))
    for path in disk.directory().iterdir():
        os.utime(path, (1, 1))
    disk.read("a")
    disk.read("c")
    disk.write("d", bytes(1000))
    assert [key for key in "abcd" if disk.read(key)] == ["a", "c", "d"]


def test_exported_code_brings_what_it_links_to(tmp_path):
    compile_module(SOURCE, "key", use_disk_cache=False)
    package = export_code(["key"])
    (path := tmp_path / "package").write_bytes(package)
    assert run(f"import_code(open({str(path)!r}, 'rb').read())" + USE) == "1.0 True False"
    with pytest.raises(PackageError, match="damaged"):
        import_code(package[:-1])


def test_a_missing_symbol_is_an_exception():
    with pytest.raises(RuntimeError):
        compile_module(SOURCE.replace("cbrt", "no_such_function"), "missing")


def test_compiling_leaves_warnings_and_random_state_alone():
    script = """
import random, warnings
import numpy as np
shown = []
warnings.showwarning = lambda *args: shown.append(args)
def state():
    warnings.warn("once")
    return list(warnings.filters), random.getstate(), np.random.get_state()[1].tolist(), len(shown)
np.random.seed(0)
sys.frozen = True  # So that it compiles in place.
before = state()
compile_module(SOURCE, "key")
print(state() == before, len(shown))
"""
    assert run(script) == "True 1"
