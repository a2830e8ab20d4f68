"""The program of the compiler process, and the messages that it exchanges with its parent.

It is run as a script, and imports nothing of tracelab's but `compiler.py`, by its path.
"""

from __future__ import annotations

import gc
import importlib.machinery
import importlib.util
import marshal
import os
import signal
import struct
import sys
import threading
import time
from typing import Any

_LENGTH = struct.Struct("<Q")
_GLANCE_SECONDS = 0.25
_LONGEST_TIMER = 1e8


def packed(message: object) -> bytes:
    data = marshal.dumps(message)  # type: ignore[arg-type]
    return _LENGTH.pack(len(data)) + data


def unpacked(received: bytearray) -> Any:
    """Take a message off the front. None if it has not all arrived."""
    if len(received) < _LENGTH.size:
        return None
    end = _LENGTH.size + _LENGTH.unpack_from(received)[0]
    if len(received) < end:
        return None
    message = marshal.loads(received[_LENGTH.size : end])
    del received[:end]
    return message


class _Finder:
    """Finds the very packages that the parent uses, whatever lies beside them."""

    def __init__(self, packages: list[str]) -> None:
        self._folders = {os.path.basename(path): os.path.dirname(path) for path in packages}

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        if name == "scipy":  # numba would import it, only to look at its version.
            raise ModuleNotFoundError(name)
        folder = self._folders.get(name)
        return folder and importlib.machinery.PathFinder.find_spec(name, [folder])


def _end_with(parent: int) -> None:
    """A closed socket is not enough: LLVM may be busy, or a fork may hold the other end."""
    while os.getppid() == parent:
        time.sleep(_GLANCE_SECONDS)
    os._exit(0)


def _load_compiler(packages: list[str]) -> Any:
    os.environ["NUMBA_DISABLE_INTEL_SVML"] = "1"  # It would have LLVM call another `math`.
    sys.meta_path.insert(0, _Finder(packages))
    sys.path += map(os.path.dirname, packages)
    path = os.path.join(os.path.dirname(__file__), "compiler.py")
    spec = importlib.util.spec_from_file_location("compiler", path)
    assert spec is not None and spec.loader is not None
    compiler = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(compiler)
    compiler.generator()
    return compiler


def _serve(parent: int, packages: list[str]) -> None:
    """Standard input is the socket. The first message out says that the compiler is ready."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    gc.disable()  # Importing makes no garbage.
    compiler = _load_compiler(packages)
    gc.freeze()
    gc.enable()
    received, reply = bytearray(), True
    with open(0, "wb") as output:
        while True:
            output.write(packed(reply))
            output.flush()
            while (request := unpacked(received)) is None:
                if not (data := os.read(0, 1 << 20)):
                    return
                received += data
            product, text, seconds = request
            # When the time is spent, the system ends this process.
            signal.setitimer(signal.ITIMER_PROF, min(seconds, _LONGEST_TIMER))
            reply = compiler.answer(product, text)
            signal.setitimer(signal.ITIMER_PROF, 0)


if __name__ == "__main__":
    try:
        _serve(int(sys.argv[1]), sys.argv[2:])
    finally:
        # Quietly: a parent whose compiler cannot start meets the same error in compiling itself.
        os._exit(0)
