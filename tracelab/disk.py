"""The disk cache: checksummed blobs by key. Any trouble with the disk is a miss, never an error."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import platformdirs

from tracelab.settings import config

LIMIT = 256 * 2**20
_ENTRY, _PARTIAL = ".entry", ".partial"
_ABANDONED_SECONDS = 3600
_CHECKSUM_BYTES = hashlib.sha256().digest_size

# Bytes that this process may still write to a directory before it measures it again.
_allowance: dict[Path, int] = {}


class CacheInfo(NamedTuple):
    directory: Path
    entries: int
    size: int
    limit: int


def directory() -> Path:
    """Where the entries are. It is a folder of our own, since `clear` empties it."""
    root = config.cache_dir or platformdirs.user_cache_dir("tracelab", appauthor=False)
    return Path(os.path.expanduser(root), "kernels")


def exists() -> bool:
    return os.path.isdir(directory())


def read(key: str) -> bytes | None:
    path = _path(key)
    try:
        if not _is_private(path.parent):
            return None
        content = path.read_bytes()
    except OSError:
        return None
    data = content[_CHECKSUM_BYTES:]
    if content[:_CHECKSUM_BYTES] != _checksum(key, data):
        return None
    touch(key)
    return data


def touch(key: str) -> bool:
    """Mark an entry as recently used, and say whether that worked."""
    try:
        os.utime(_path(key))
    except OSError:
        return False
    return True


def write(key: str, data: bytes) -> None:
    path = _path(key)
    folder = path.parent
    with contextlib.suppress(OSError):
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        if not _is_private(folder):
            return
        handle, partial = tempfile.mkstemp(suffix=_PARTIAL, dir=folder)
        try:
            with open(handle, "wb") as file:
                file.write(_checksum(key, data) + data)
            # No fsync: the checksum catches what a power cut leaves behind.
            os.replace(partial, path)
        finally:
            _remove(Path(partial))
        _allowance[folder] = _allowance.get(folder, 0) - len(data)
        if _allowance[folder] < 0:
            _evict()
            _allowance[folder] = LIMIT // 16


def info() -> CacheInfo:
    sizes = [status.st_size for _, status in _files(_ENTRY)]
    return CacheInfo(directory(), len(sizes), sum(sizes), LIMIT)


def clear() -> int:
    """Remove every entry, and return how many went."""
    for path, _ in _files(_PARTIAL):
        _remove(path)
    return sum(_remove(path) for path, _ in _files(_ENTRY))


def _path(key: str) -> Path:
    return directory() / (hashlib.sha256(key.encode()).hexdigest()[:40] + _ENTRY)


def _checksum(key: str, data: bytes) -> bytes:
    # With the key in it, a file under another entry's name counts as damaged.
    return hashlib.sha256(key.encode() + b"\0" + data).digest()


def _is_private(folder: Path) -> bool:
    """Entries are machine code, so nobody else may be able to write them."""
    if not hasattr(os, "geteuid"):
        return True
    status = folder.stat()
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _files(suffix: str) -> list[tuple[Path, os.stat_result]]:
    found = []
    with contextlib.suppress(OSError):
        for path in directory().glob(f"*{suffix}"):
            # Another process may be evicting.
            with contextlib.suppress(OSError):
                found.append((path, path.stat()))
    return found


def _remove(path: Path) -> bool:
    try:
        path.unlink()
    except OSError:
        return False
    return True


def _evict() -> None:
    for path, status in _files(_PARTIAL):
        if time.time() - status.st_mtime > _ABANDONED_SECONDS:
            _remove(path)
    room = LIMIT - LIMIT // 16
    for path, status in sorted(_files(_ENTRY), key=lambda file: -file[1].st_mtime_ns):
        room -= status.st_size
        if room < 0:
            _remove(path)
