"""Sessions get shared: what must not be in their files."""

import contextlib
import gzip
import logging
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import tracelab

GAIN = 424242.5
SECRETS = ["sekret", "424242", "313131", "171717", "555444", "7777AB", "7829419", "987654"]
SECRETS += ["987_654", "2.718281", "123123", "37.7373", "64646", "64647", "808080"]


class Settings:
    def __init__(self):
        self.offset, self.name = 313131, "sekret attribute"


def make(table):
    return lambda x: x * table["sekret key"] + table[171717]


def work(x, cfg, scale, mode, items, n, **options):
    """A sekret docstring."""
    y = scale(x) * GAIN + cfg.offset  # A sekret comment.
    if mode == "s sekret mode" and 555444 in items and "sekret tag" in options["tags"]:
        y = y + 0x7777AB + 987_654
    for i in range(n):
        y[i % 3] += 2.718281
    if cfg.name.startswith("sekret a") and GAIN > 123123:
        print(f"sekret total {y.sum():.3f}", b"sekret bytes")
    raise ValueError(f"sekret error {cfg.name} {n} {np.percentile(y, 37.7373)}")


def saved(session, path, **options):
    session.save(path / "s.tracelab", **options)
    return gzip.decompress((path / "s.tracelab").read_bytes()).decode()


def strings_in(value):
    """Timings and random ids could hold any digits."""
    if isinstance(value, dict):
        return [text for key, item in value.items() if key != "id" for text in strings_in(item)]
    if isinstance(value, list | tuple):
        return [text for item in value for text in strings_in(item)]
    return [] if isinstance(value, float) and 0 <= value < 1000 else [str(value)]


@pytest.mark.parametrize("backend", ["eager", "numba"])
def test_without_values_no_string_or_number_is_left(backend, tmp_path):
    compiled = tracelab.jit(work, backend=backend)
    for n, mode in ((64646, "s sekret mode"), (64647, "sekret other")):
        scale = make({"sekret key": 808080.5, 171717: 2})
        with contextlib.suppress(ValueError):
            compiled(np.ones(3), Settings(), scale, mode, [555444], n, tags={"sekret tag"})
    whole = "\n".join(strings_in(compiled.session.document()))
    assert [secret for secret in SECRETS if secret not in whole] == []

    assert "sekret" not in saved(compiled.session, tmp_path, values=False)
    loaded = tracelab.load(tmp_path / "s.tracelab")
    bare = "\n".join(strings_in(loaded.document()))
    assert [secret for secret in SECRETS if secret in bare] == []
    assert str(loaded.state(1).locals["x"]).startswith("float64[3]")
    assert len(loaded.recompiles) == len(compiled.session.recompiles) > 0


def read_environment(x):
    token, pin, short = os.environ["T_TOKEN"], os.environ.get("T_PIN"), os.getenv("T_SHORT")
    headers = {"Authorization": "Bearer " + token, token: short}
    derived = token.upper(), token[3:], f"{token} {(x + int(pin)).sum():.2f}"
    return headers[derived[1]]


def test_values_from_the_environment_are_masked(monkeypatch, tmp_path):
    for name, value in {"T_TOKEN": "sk-hunter2\\it's", "T_PIN": "918273", "T_SHORT": "zq"}.items():
        monkeypatch.setenv(name, value)
    session = tracelab.explain(tracelab.jit(read_environment, backend="eager"), np.ones(3))
    assert "hunter2" in str(session.error)
    text = "\n".join(strings_in(session.document())).lower()
    assert [secret for secret in ("hunter2", "918273", "'zq'") if secret in text] == []
    assert str(session.state(-1).locals["token"]) == "'<from os.environ>'"


def test_a_variable_that_changes_is_masked_in_the_recompile(monkeypatch, tmp_path):
    @tracelab.jit(backend="eager")
    def check(x, token):
        return x * len(token)

    for value in ("hunter2-old", "hunter2-newer"):
        monkeypatch.setenv("T_TOKEN", value)
        check(np.ones(2), os.environ["T_TOKEN"])
    assert check.session.recompiles.source.tolist() == ["token"]
    assert "hunter2" not in saved(check.session, tmp_path)


def test_a_name_that_equals_a_variables_value_is_kept(monkeypatch):
    def shift(amplitude):
        return amplitude + 1

    monkeypatch.setenv("T_PROJECT", "amplitude")
    session = tracelab.explain(tracelab.jit(shift, backend="eager"), np.ones(2))
    assert "amplitude" in set(session.steps.argrepr) & set(session.guards.source)


def everything_in(session, tmp_path):
    session.to_chrome_trace(tmp_path / "trace.json")
    texts = [*strings_in(session.document()), str(session), session.to_markdown()]
    texts += [repr(session.failure), repr(session.state(-1)), session.values.to_csv()]
    texts += [session.to_dot(), session.guards.to_csv(), (tmp_path / "trace.json").read_text()]
    return "\n".join([*texts, *strings_in(pickle.loads(pickle.dumps(session)).document())])


@pytest.mark.parametrize("options", [{}, {"watch": True}])
def test_a_number_is_masked_in_kernels_and_in_watched_values(options, monkeypatch, tmp_path):
    monkeypatch.setenv("T_SALT", "73914626")

    def salted(x):
        return np.tanh(x * 2.0 + int(os.environ["T_SALT"])) + np.full(len(x), float(salt))

    salt = int(os.environ["T_SALT"])
    session = tracelab.explain(tracelab.jit(salted, **options), np.zeros(50_000))
    assert options or any("from os.environ" in k["source"] for k in kernels_of(session))
    assert "73914626" not in everything_in(session, tmp_path)


def kernels_of(session):
    return [kernel for trace in session.document()["traces"] for kernel in trace["kernels"]]


def test_a_long_secret_is_masked_where_its_text_is_cut_short(monkeypatch, tmp_path, caplog):
    token = "eyJ" + "".join(f"{n:x}Zq" for n in range(300))
    monkeypatch.setenv("T_" + "UNNAMED", token)
    with caplog.at_level(logging.DEBUG, "tracelab.guards"):
        session = tracelab.explain(lambda x, t: {"k": x * len(t)}["Bearer " + t], np.ones(2), token)
    assert "os.environ" in caplog.text
    assert token[3:12] not in everything_in(session, tmp_path) + caplog.text


SCRIPT = """\
import os, urllib.parse
import numpy as np
pin = int(os.environ["T_PIN"])
token = os.environ.pop("T_TOKEN")
password = urllib.parse.urlsplit(os.environ["T_URL"]).password
def work(x, pin, token, password):
    y = x * pin + len(token) + len(password)
    raise ValueError(f"{pin} is not right for {token} and {password}.")
work(np.ones(3), pin, token, password)
"""


def test_what_a_script_reads_at_its_top_is_masked(tmp_path):
    (tmp_path / "job.py").write_text(SCRIPT)
    secrets = {"T_PIN": "482100", "T_TOKEN": "sk-live-abcdef", "T_URL": "pg://ann:s3cr3tpw@db/x"}
    command = [sys.executable, "-m", "tracelab", "run", "job.py", "--backend", "eager"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | secrets, capture_output=True)
    session = tracelab.load(tmp_path / "job.tracelab")
    assert session.failure.type == "ValueError"
    text = everything_in(session, tmp_path)
    assert [each for each in ("482100", "abcdef", "s3cr3tpw") if each in text] == []


def test_a_round_number_that_the_program_does_not_read_is_kept(monkeypatch):
    monkeypatch.setenv("T_" + "HISTSIZE", "1000")
    session = tracelab.explain(tracelab.jit(lambda x: x + 1, backend="eager"), np.ones(1000))
    assert session.state(1).locals["x"].type == "float64[1000]"
