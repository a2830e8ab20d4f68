"""The results of the real programs as Markdown tables."""

import statistics

from benchmarks.corpus.workloads import COMMITS, WORKLOADS
from benchmarks.report import cell, duration, gain, ratio, table

# Each way of running: the contestant whose record has it, and the field.
RUNS = {
    "First run, compiling in the background": ("background", "first_call"),
    "First run, waiting for the compiler": ("tracelab", "first_call"),
    "Later runs": ("tracelab", "time"),
}


def records(suite, run):
    """One for each program, with the time of this kind of run as its `time`."""
    contestant, field = RUNS[run]
    return [case[contestant] | {"time": case[contestant].get(field)} for case in suite.values()]


def summary(suite):
    rows = []
    for run in RUNS:
        every = records(suite, run)
        right = [record for record in every if "error" not in record]
        extra = [record["time"] - record["baseline"] for record in right]
        row = [run, f"{len(right)} of {len(every)}"]
        row.append(ratio(statistics.geometric_mean(map(gain, every))))
        row.append(ratio(min(map(gain, every))))
        row += [f"{pick(extra):+.2f} s" if extra else "-" for pick in (statistics.median, max)]
        rows.append(row)
    header = ["", "Right", "Geometric mean", "Worst", "Median extra time", "Most extra time"]
    return table(header, rows)


def details(suite):
    columns = zip(*[records(suite, run) for run in RUNS], strict=True)
    rows = []
    for (name, case), runs in zip(suite.items(), columns, strict=True):
        repository = WORKLOADS[name].repository
        source = f"{repository} at {COMMITS[repository]}"
        rows.append([f"`{name}`", duration(case["numpy"]["time"]), *map(cell, runs), source])
    return table(["Program", "Plain", *RUNS, "Source on GitHub"], rows)
