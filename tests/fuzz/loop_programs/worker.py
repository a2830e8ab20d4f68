"""A warm process that makes calls, and is replaced when one crashes it or hangs."""

import gc
import itertools
import multiprocessing
import os
import tempfile
import time

import tracelab

PATIENCE = 120  # Seconds for one call.
_LIFETIME = 1000  # Calls. A new process starts without their garbage.


class LostError(Exception):
    """Its arguments are "crash" or "hang", and the details."""


class Worker:
    def __init__(self):
        self.seconds = 0.0  # Of CPU, without those of LLVM's own process.
        self._process = None
        self._calls = 0
        self._cache = tempfile.TemporaryDirectory(prefix="tracelab-fuzz-")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop()
        self._cache.cleanup()

    def call(self, function, argument, patience=PATIENCE):
        self._calls += 1
        if self._calls % _LIFETIME == 0:
            self._stop()
        if self._process is None:
            self._start()
        self._pipe.send((function, argument))
        if not self._pipe.poll(patience):
            self._stop()
            raise LostError("hang", f"no answer in {patience} s")
        try:
            result, seconds = self._pipe.recv()
        except EOFError:
            self._process.join()
            raise LostError("crash", f"exit code {self._stop()}") from None
        self.seconds += seconds
        return result

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, self._cache.name))
        self._process.start()
        theirs.close()

    def _stop(self):
        process, self._process = self._process, None
        if process is None:
            return None
        process.kill()
        process.join()
        self._pipe.close()
        return process.exitcode


def _serve(pipe, cache):
    tracelab.config.cache_dir = cache
    os.environ.setdefault("TRACELAB_NUM_THREADS", "3")
    # Collecting all that compiling leaves behind would take a sixth of the time.
    gc.disable()
    for served in itertools.count(1):
        try:
            function, argument = pipe.recv()
        except EOFError:
            return
        start = time.process_time()
        result = function(argument)
        gc.freeze() if served % 7 else gc.collect()
        pipe.send((result, time.process_time() - start))
