"""Session files as bytes: atomic writing, and reading that is safe on any input."""

from __future__ import annotations

import codecs
import gzip
import json
import os
import zlib
from io import BufferedIOBase
from itertools import accumulate
from pathlib import Path
from typing import Any

from tracelab.errors import SessionFormatError

StrPath = str | os.PathLike[str]

MAX_BYTES = 256 * 2**20
MAX_NESTING = 32
_CHUNK = 2**20
_KEPT_UNMEASURED = 16 * 2**20
_GZIP_MAGIC = b"\x1f\x8b"
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_NESTING = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}


def write_atomically(path: StrPath, data: bytes) -> None:
    """Readers see the old file or the whole new one, whatever happens to this process."""
    target = Path(path).expanduser()
    if target.exists() and not target.is_file():
        target.write_bytes(data)  # A pipe or a device must not be replaced.
        return
    target = target.resolve()
    scratch = target.with_name(f".tracelab-{os.urandom(6).hex()}.tmp")
    try:
        with scratch.open("xb") as file:
            if target.exists():
                scratch.chmod(target.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: StrPath, text: str) -> None:
    write_atomically(path, text.encode(errors="backslashreplace"))


def pack(document: dict[str, Any]) -> bytes:
    data = json.dumps(document, separators=(",", ":")).encode()
    if len(data) > MAX_BYTES:
        raise _too_large()
    return gzip.compress(data, compresslevel=6, mtime=0)


def _too_large() -> SessionFormatError:
    return SessionFormatError(f"the session is too large: over {MAX_BYTES >> 20} MiB unpacked")


def _read_bounded(stream: BufferedIOBase, *, can_rewind: bool) -> bytes:
    """A large file is measured before it is kept, so that refusing one takes little memory."""
    chunks, size = [], 0
    while chunk := stream.read(_CHUNK):
        size += len(chunk)
        if size > MAX_BYTES:
            raise _too_large()
        if size <= _KEPT_UNMEASURED or not can_rewind:
            chunks.append(chunk)
    if size > _KEPT_UNMEASURED and can_rewind:
        stream.seek(0)
        return stream.read(size)
    return b"".join(chunks)


def _unpack(path: StrPath) -> bytes:
    with Path(path).expanduser().open("rb") as file:
        if file.peek(2)[:2] != _GZIP_MAGIC:
            return _read_bounded(file, can_rewind=file.seekable())
        try:
            with gzip.GzipFile(fileobj=file) as stream:
                return _read_bounded(stream, can_rewind=file.seekable())
        except EOFError:
            raise SessionFormatError("the file is cut off: its gzip data ends early") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise SessionFormatError(f"the file's gzip data is damaged: {error}") from None


def _as_text(data: bytes) -> str:
    # Windows PowerShell writes UTF-16 when it redirects output.
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        if error.reason in ("unexpected end of data", "truncated data"):
            raise SessionFormatError("the file is cut off in the middle of a character") from None
        raise SessionFormatError(
            f"this is not a tracelab session: it is neither gzip nor UTF-8 (byte {error.start})"
        ) from None


def _brackets(text: str) -> bytes:
    """The brackets outside strings, found without the parser, which recurses."""
    unescaped = text.encode().replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = unescaped.translate(None, _NOT_STRUCTURE).replace(b'""', b"")
    return b"".join(structure.split(b'"')[::2])


def read_document(path: StrPath) -> Any:
    text = _as_text(_unpack(path)).strip()
    if not text:
        raise SessionFormatError("the file is empty")
    if text[0] not in "{[":
        raise SessionFormatError(
            f"this is not a tracelab session: it starts with {text[:12]!r}, not a JSON object"
        )
    depth = 0
    for depth in accumulate(map(_NESTING.__getitem__, _brackets(text))):
        if depth > MAX_NESTING:
            raise SessionFormatError(f"the JSON is too deeply nested: over {MAX_NESTING} levels")
    try:
        return json.loads(text)
    except ValueError as error:
        if depth > 0:
            raise SessionFormatError(
                f"the file is cut off: its JSON ends early ({error})"
            ) from None
        raise SessionFormatError(f"the file is not valid JSON: {error}") from None
