"""Runs seeds one after another, and keeps count of what they reached."""

import time
from collections import Counter

from tests.fuzz.loop_programs.cases import draw
from tests.fuzz.loop_programs.shrinking import script, shrink


class Campaign:
    def __init__(self, worker, shrinks=True):
        self._worker, self._shrinks = worker, shrinks
        self.programs = self.calls = 0
        self.seconds = 0.0  # Of CPU, without shrinking.
        self.failed = []  # Seeds.
        self.reached = Counter()  # By how many programs.

    def run(self, seed):
        """A script that shows how the seed's program differs from plain Python, if it does."""
        start = time.process_time()
        case = draw(seed)
        verdict = self._worker.run(case)
        self.programs += 1
        self.calls += len(case.calls)
        self.seconds += verdict.seconds + time.process_time() - start
        self.reached.update(verdict.reached)
        if not (fault := verdict.fault):
            return None
        self.failed.append(seed)

        def fails(candidate):
            nonlocal fault
            found = self._worker.run(candidate).fault
            if alike := found is not None and found.kind == fault.kind:
                fault = found
            return alike

        # Each try at a hang would take the worker's whole patience.
        if self._shrinks and fault.kind != "hang":
            case = shrink(case, fails)
        return script(case, f"Seed {seed}: {fault}")

    def progress(self):
        return (
            f"{self.programs} programs, {self.calls} calls, {len(self.failed)} differ"
            f" {self.failed or ''}, {self.seconds / max(self.programs, 1):.3f} s of CPU each"
        )

    def summary(self):
        counts = [f"{count:7}  {what}" for what, count in sorted(self.reached.items())]
        return "\n".join([self.progress(), *counts])
