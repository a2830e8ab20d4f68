"""Runs a job in a forked process, so that a crash, a hang or leaked state cannot spread."""

import json
import os
import signal
import sys
import traceback


def isolated(job, seconds):
    """Return the `(verdict, detail)` that `job` returns, or "raised", "timeout" or "crashed"."""
    sys.stdout.flush()
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            signal.alarm(seconds)
            try:
                outcome = job()
            except BaseException:
                outcome = "raised", traceback.format_exc()
            with open(writer, "w") as pipe:
                json.dump(outcome, pipe)
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        answer = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status or not answer:
        return "timeout" if status == -signal.SIGALRM else "crashed", f"exit status {status}"
    return tuple(json.loads(answer))
