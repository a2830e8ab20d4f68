"""A warm process that runs cases, and is replaced when one crashes it or hangs."""

import gc
import itertools
import multiprocessing
import os
import tempfile
import time

import tracelab
from tests.fuzz.loop_programs.running import Fault, Verdict, run

PATIENCE = 120  # Seconds for one case.


class Worker:
    def __init__(self, task=run, patience=PATIENCE):
        self._task, self._patience = task, patience
        self._process = None
        self._cache = tempfile.TemporaryDirectory(prefix="tracelab-fuzz-")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop()
        self._cache.cleanup()

    def run(self, case):
        if self._process is None:
            self._start()
        self._pipe.send(case)
        if not self._pipe.poll(self._patience):
            self._stop()
            return Verdict(Fault("hang", f"no answer in {self._patience} s"))
        try:
            return self._pipe.recv()
        except EOFError:
            self._process.join()
            return Verdict(Fault("crash", f"exit code {self._stop()}"))

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(self._task, theirs, self._cache.name))
        self._process.start()
        theirs.close()
        self._pipe.recv()

    def _stop(self):
        process, self._process = self._process, None
        if process is None:
            return None
        process.kill()
        process.join()
        self._pipe.close()
        return process.exitcode


def _serve(task, pipe, cache):
    tracelab.config.cache_dir = cache
    os.environ.setdefault("TRACELAB_NUM_THREADS", "3")
    pipe.send("ready")
    # Collections in the middle of compiling would take a sixth of the time.
    gc.disable()
    for served in itertools.count(1):
        try:
            case = pipe.recv()
        except EOFError:
            return
        start = time.process_time()
        verdict = task(case)
        gc.collect(0 if served % 200 else 2)
        pipe.send(verdict._replace(seconds=time.process_time() - start))
