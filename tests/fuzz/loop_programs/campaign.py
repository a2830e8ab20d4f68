"""Runs seeds one after another, and keeps count of what they reached."""

from collections import Counter
from dataclasses import replace

from tests.fuzz.loop_programs.cases import draw
from tests.fuzz.loop_programs.running import Fault, Verdict, run
from tests.fuzz.loop_programs.shrinking import is_sound, script, shrink
from tests.fuzz.loop_programs.worker import LostError


class Campaign:
    def __init__(self, worker, shrinks=True, moves=False):
        self._worker, self._shrinks, self._moves = worker, shrinks, moves
        self.programs = self.calls = 0
        self.seconds = 0.0  # The worker's, without shrinking.
        self.failed = []  # Seeds.
        self.skipped = []  # Those that plain NumPy does not get through.
        self.reached = Counter()  # By how many programs.

    def run(self, seed):
        """A script that shows how the seed's program differs from plain Python, if it does."""
        start = self._worker.seconds
        try:
            case = self._worker.call(draw, seed)
        except LostError:
            self.skipped.append(seed)
            return None
        if self._moves:
            case = replace(case, moves=seed)
        fault, reached = self._verdict(case)
        self.programs += 1
        self.calls += len(case.calls)
        self.seconds += self._worker.seconds - start
        self.reached.update(reached)
        if not fault:
            return None
        self.failed.append(seed)

        def fails(candidate):
            nonlocal fault
            found = self._is_sound(candidate) and self._verdict(candidate).fault
            if alike := found and found.kind == fault.kind:
                fault = found
            return alike

        # Each try at a hang would take the worker's whole patience.
        if self._shrinks and fault.kind != "hang":
            case = shrink(case, fails)
        return script(case, f"Seed {seed}: {fault}")

    def _verdict(self, case):
        try:
            return self._worker.call(run, case)
        except LostError as lost:
            return Verdict(Fault(*lost.args))

    def _is_sound(self, case):
        try:
            return self._worker.call(is_sound, case)
        except LostError:
            return False

    def progress(self):
        seeds = {"differ": self.failed, "skipped": self.skipped}
        counts = [f"{len(each)} {what} {each or ''}".strip() for what, each in seeds.items()]
        time = f"{self.seconds / max(self.programs, 1):.3f} s of CPU each"
        return ", ".join([f"{self.programs} programs", f"{self.calls} calls", *counts, time])

    def summary(self):
        counts = [f"{count:7}  {what}" for what, count in sorted(self.reached.items())]
        return "\n".join([self.progress(), *counts])
