import codecs
import gzip
import json
import os
import random
import tracemalloc

import pytest

from tracelab.errors import SessionFormatError
from tracelab.timeline import diff, files, load

# A longer run: TRACELAB_FUZZ_CASES=20000 pytest tests/timeline/test_session_files.py
CASES = int(os.environ.get("TRACELAB_FUZZ_CASES", "150"))
TABLES = ("steps", "frames", "cells", "graphs", "guards", "breaks", "recompiles", "lines")


@pytest.fixture
def load_bytes(tmp_path):
    def load_bytes(data):
        (tmp_path / "s.tracelab").write_bytes(data)
        return load(tmp_path / "s.tracelab")

    return load_bytes


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_any_wrapping_loads_to_the_same_document(session, load_bytes, pack, encoding):
    text = json.dumps(session.document(), indent=1, ensure_ascii=False).replace("\n", "\r\n")
    assert load_bytes(pack(text.encode(encoding))).to_bytes() == session.to_bytes()


def edited(packed, **changes):
    return json.dumps(json.loads(gzip.decompress(packed)) | changes).encode()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda good: b"", "empty"),
        (lambda good: gzip.compress(codecs.BOM_UTF8 + b"\n"), "empty"),
        (lambda good: good[: len(good) // 2], "cut off"),
        (lambda good: good[:-1], "cut off"),
        (lambda good: gzip.decompress(good)[:900], "cut off"),
        (lambda good: good[:-6] + b"\0" * 6, "damaged"),
        (lambda good: b"\x89PNG\r\n", "not a tracelab session"),
        (lambda good: b"a,b\n1,2\n", "not a tracelab session"),
        (lambda good: b'{"cells": []}', "not a tracelab session"),
        (lambda good: b"[1]", "not a tracelab session"),
        (lambda good: b"{'a': 1}", "not valid JSON"),
        (lambda good: b"[" + b"1" * 5000 + b"]", "not valid JSON"),
        (lambda good: b"[" * 200_000, "too deeply nested"),
        (
            lambda good: gzip.decompress(good).replace(b'd":"op"', b'd":"?"'),
            "kind should be one of",
        ),
        (lambda good: edited(good, version=3), "version 3, which is newer"),
        (lambda good: edited(good, version=True), "version should be a whole number"),
        (lambda good: edited(good, codes=[]), r"traces\[0\].frames has an index"),
        (lambda good: edited(good, traces=[{}]), r"traces\[0\].function is missing"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(session, load_bytes, spoil, cause):
    with pytest.raises(SessionFormatError, match=rf"s\.tracelab: .*{cause}"):
        load_bytes(spoil(session.to_bytes()))


def test_brackets_in_strings_are_not_nesting(session, load_bytes):
    session.name = '\\"' + "[" * 100 + "\\"
    assert load_bytes(session.to_bytes()).name == session.name


def test_a_bomb_is_refused_in_bounded_memory(load_bytes, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 2**21)
    bomb = gzip.compress(b" " * 2**22) * 500
    tracemalloc.start()
    try:
        with pytest.raises(SessionFormatError, match="too large: over 2 MiB"):
            load_bytes(bomb)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_large_file_is_measured_and_then_read(session, load_bytes, pack, monkeypatch):
    monkeypatch.setattr(files, "_KEPT_UNMEASURED", 100)
    assert load_bytes(pack(gzip.decompress(session.to_bytes()))).steps.equals(session.steps)


def test_a_failed_save_leaves_the_old_file(session, tmp_path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "s.tracelab"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match=r"No space left.*s\.tracelab"):
        session.save(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def mutate(document, chance):
    """Change one place. The walk picks a key at each level, so short columns get their share."""
    holder, key = document, chance.choice(["traces"] * 9 + ["codes", "error", "benchmark"])
    while isinstance(child := holder[key], dict | list) and child and chance.random() < 0.95:
        holder, key = (
            child,
            chance.choice(list(child) if type(child) is dict else range(len(child))),
        )
    alike = {int: [-2, -1, 0, 1, 2, 3, 7, 10**6, 2**40], str: ["", "\ud800", "\0", "if", "plain"]}
    strange = [None, True, 1.5, float("nan"), 10**30, "x", [], {}, [[]], -1]
    if chance.random() < 0.1:
        del holder[key]
    else:
        holder[key] = chance.choice(alike.get(type(child), strange) * 9 + strange)


def test_whatever_loads_can_be_used(session, load_bytes):
    text, loaded_count = json.dumps(session.document() | {"views": None}), 0
    for seed in range(CASES):
        document = json.loads(text)
        mutate(document, random.Random(seed))
        try:
            loaded = load_bytes(json.dumps(document).encode())
        except SessionFormatError:
            continue
        loaded_count += 1
        for step in range(loaded.step_count):
            assert loaded.state(step).frames
        assert list(getattr(loaded, TABLES[seed % len(TABLES)]).columns)
        assert diff(loaded, loaded).empty
        assert str(loaded).encode()
        assert load_bytes(loaded.to_bytes(values=seed % 2)).step_count == loaded.step_count
    assert 0 < loaded_count < CASES


def test_damaged_bytes_never_give_another_error(session, load_bytes):
    chance, refused = random.Random(0), 0
    for good in (session.to_bytes(), gzip.decompress(session.to_bytes())):
        for _ in range(CASES):
            data = bytearray(good)
            start = chance.randrange(len(data))
            data[start : start + chance.randrange(3)] = chance.randbytes(chance.randrange(1, 3))
            try:
                load_bytes(data)
            except SessionFormatError:
                refused += 1
    assert refused > CASES
