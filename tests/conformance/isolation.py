"""Runs jobs in a forked process, so that a crash, a hang or leaked state cannot spread."""

import json
import os
import signal
import sys
import traceback


def isolated(job, seconds):
    """Return the `(verdict, detail)` that `job` returns, or "raised", "timeout" or "crashed"."""
    (outcome,) = isolated_in_turn([job], seconds)
    return outcome


def isolated_in_turn(jobs, seconds):
    """Yield the outcome of each job. They share one process, until one of them ends it."""
    done = 0
    while done < len(jobs):
        sys.stdout.flush()
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            try:
                _work(jobs[done:], seconds, writer)
            finally:
                os._exit(0)
        os.close(writer)
        with open(reader) as pipe:
            for answer in pipe:
                done += 1
                yield tuple(json.loads(answer))
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if done < len(jobs):
            done += 1
            yield "timeout" if status == -signal.SIGALRM else "crashed", f"exit status {status}"


def _work(jobs, seconds, writer):
    with open(writer, "w") as pipe:
        for job in jobs:
            signal.alarm(seconds)
            try:
                outcome = job()
            except BaseException:
                outcome = "raised", traceback.format_exc()
            print(json.dumps(outcome), file=pipe, flush=True)


def silence():
    """Drop all that this process prints."""
    with open(os.devnull, "w") as sink:
        for stream in (1, 2):
            os.dup2(sink.fileno(), stream)
