"""Check `session.times` against py-spy, and measure what the timing costs, on real programs.

    python -m benchmarks.shares --corpus ../checkouts [PROGRAM ...]

py-spy reads the stacks from outside the process, which needs Linux and the right to attach. It
watches the same later runs as the session. The exit status is 1 if a share is over 10 points off.

py-spy cannot unwind through a kernel, and drops the native stacks of all that one calls. So two
copies run. One takes Python's stacks, which weigh each line. The other takes native stacks, which
tell how much of a line of the program is spent in extension modules.
"""

import argparse
import collections
import contextlib
import importlib
import linecache
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from unittest import mock

import tracelab
from tracelab.timing import clock, sampler

from benchmarks import harness, pages, report
from benchmarks.corpus import runs, workloads

# One of each sort: large arrays, small ones in classes, pure Python, pandas, a solver's callback.
PROGRAMS = ("finitevolume", "k_means", "raytrace", "all_indicators", "robust_fits")
KINDS = ("native", "library", "python")
TOLERANCE = 10

_OURS = str(Path(tracelab.__file__).parent)
_LIBRARIES = tuple(sysconfig.get_paths()[name] for name in ("purelib", "platlib", "stdlib"))
_FRAME = re.compile(r".* \((.*?)(?::(\d+))?\)")


def _parse(stack):
    """The file and line of each frame, outermost first. A frame of C code has no line."""
    matches = filter(None, map(_FRAME.fullmatch, stack))
    return [(match[1], int(match[2] or 0)) for match in matches]


def _is_python(frame):
    return frame[0].endswith(".py") or frame[0].startswith("<")


def _calls_kernel(frame):
    """For a frame that has no other of Python's above it."""
    is_near = frame[0].startswith((f"{_OURS}/backend", f"{_OURS}/timing"))
    return is_near and "(*args)" in linecache.getline(*frame)


def shares_of(python_stacks, native_stacks):
    """Samples by kind. Both arguments are pairs of frames and a count."""
    seen, in_extension = collections.Counter(), collections.Counter()
    for frames, count in native_stacks:
        last = max(place for place, frame in enumerate(frames) if _is_python(frame))
        seen[frames[last]] += count
        in_extension[frames[last]] += count * any("-packages" in f for f, _ in frames[last + 1 :])
    counts = collections.Counter()
    for (*callers, frame), count in python_stacks:
        if frame[0].startswith((_OURS, "<tracelab")):
            counts["native" if _calls_kernel(frame) else "python"] += count
            continue
        if frame[0].startswith((*_LIBRARIES, "<frozen", "<string")):
            share = 1.0
        elif any(file.endswith("kernels/kernel.py") for file, _ in callers[-2:]):
            share = 1.0  # A call that a kernel leaves to a library.
        else:
            share = in_extension[frame] / (seen[frame] or 1)
        counts["library"] += count * share
        counts["python"] += count * (1 - share)
    return counts


def _watched(function, args):
    """py-spy's samples count only under this frame."""
    return function(*args)


@contextlib.contextmanager
def _py_spy(mode, rate):
    """Gives a list, which has the stacks and their counts once the block has ended."""
    program = shutil.which("py-spy", path=sysconfig.get_path("scripts")) or "py-spy"
    options = f"--{mode} --idle --full-filenames --format raw --rate {rate} --output {mode}.txt"
    command = [program, "record", "--pid", str(os.getpid()), *options.split()]
    stacks = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as spy:
        spy.stdout.readline()  # It has attached.
        try:
            yield stacks
        finally:
            spy.send_signal(signal.SIGINT)
            spy.communicate()
    for line in Path(f"{mode}.txt").read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        if "_watched (" in stack:
            stacks.append((_parse(stack[stack.index("_watched (") :].split(";")), int(count)))


@contextlib.contextmanager
def _untimed():
    """No sampler runs, and every clock leaves its work to the sampler."""
    rates = set()

    def lapse(rate, now):
        rates.add(rate)
        rate._set(True)

    while not clock._sampler.is_asleep:
        time.sleep(0.02)
    with (
        mock.patch.object(sampler.Sampler, "wake", lambda self: None),
        mock.patch.object(clock.Rate, "review", lapse),
        mock.patch.object(clock.Clock, "switch", lambda self, account: None),
    ):
        yield
    for rate in rates:
        rate.reset()


def _overhead(compiled, args, rounds):
    """The median of the ratios of timed to untimed runs, less 1. Each run follows a pause."""
    ratios = []
    for _ in range(rounds):
        with _untimed():
            bare, _ = runs.call(compiled, args)
        time.sleep(0.1)
        ratios.append(runs.call(compiled, args)[0] / bare)
    return statistics.median(ratios) - 1 if ratios else None


def compare(name, checkouts, seconds, rounds):
    with runs.scratch_folder():
        function, args = runs.load(name, checkouts)
        compiled = tracelab.jit(function)
        for _ in range(2):
            runs.call(compiled, args)
        overhead = _overhead(compiled, args, rounds)
        # Reading a native stack stops the program for milliseconds.
        with (
            _py_spy("nonblocking", rate=100) as python_stacks,
            _py_spy("native", rate=20) as native_stacks,
            tracelab.record() as session,
        ):
            end = time.perf_counter() + seconds
            while time.perf_counter() < end:
                runs.call(lambda *args: _watched(compiled, args), args)
    ours = session.times.groupby("kind").seconds.sum().reindex(KINDS, fill_value=0.0)
    counts = shares_of(python_stacks, native_stacks)
    samples = counts.total()
    theirs = [100 * counts[kind] / samples for kind in KINDS]
    record = {"ours": list(100 * ours / ours.sum()), "theirs": theirs, "overhead": overhead}
    return record | {"samples": round(samples)}


def _row(name, record):
    if "error" in record:
        return [f"`{name}`", record["error"], *"----"]
    shares = [" / ".join(f"{share:.0f}" for share in record[who]) for who in ("ours", "theirs")]
    overhead = "-" if record["overhead"] is None else f"{record['overhead']:+.1%}"
    return [f"`{name}`", *shares, f"{_gap(record):.1f}", record["samples"], overhead]


def _gap(record):
    return max(abs(a - b) for a, b in zip(record["ours"], record["theirs"], strict=True))


def main(argv=None):
    parser = argparse.ArgumentParser("python -m benchmarks.shares", description=__doc__)
    add = parser.add_argument
    add("programs", nargs="*", default=PROGRAMS, metavar="PROGRAM")
    add("--corpus", type=Path, required=True, metavar="PATH", help="the folder of checkouts")
    add("--seconds", type=float, default=6, help="under py-spy, for each program (default: 6)")
    add("--rounds", type=int, default=7, help="of timed and untimed runs (default: 7)")
    add("--docs", action="store_true", help="put the table into docs/performance.md")
    options = parser.parse_args(argv)
    if unknown := [name for name in options.programs if name not in workloads.WORKLOADS]:
        parser.error(f"no program is called {' or '.join(unknown)}")
    if missing := workloads.missing(options.corpus, options.programs):
        parser.error(f"{options.corpus} has no checkout of {', '.join(missing)}")

    settings = {"seconds": options.seconds, "rounds": options.rounds}
    checkouts, records = str(options.corpus.resolve()), {}
    for name in options.programs:
        records[name] = harness.in_process(compare, name=name, checkouts=checkouts, **settings)
        print(*_row(name, records[name]), records[name].get("stderr", ""), flush=True)
    header = ["Program", "tracelab", "py-spy", "Largest gap", "py-spy's samples", "Cost of timing"]
    table = report.table(header, [_row(name, record) for name, record in records.items()])
    print(f"\nPer cent native / library / Python\n{table}")
    if options.docs:
        pages.fill({"shares": table})
    return int(any("error" in each or _gap(each) > TOLERANCE for each in records.values()))


if __name__ == "__main__":
    # By its real name, under which a new process can import `compare`.
    sys.exit(importlib.import_module(__spec__.name).main())
