"""Compare tracelab with NumPy, numba and torch.compile, and measure what it costs."""

import argparse
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import cases, contest, costs, harness, pages, pypy, report
from benchmarks.corpus import runs, workloads

RESULTS = Path(__file__).with_name("results.json")
# Long enough for the threads of BLAS and OpenMP to stop spinning, and for memory to be freed.
PAUSE = 0.2
# Their calls take seconds, so none is spent on measuring memory.
LARGE_SUITES = ("npbench-M", "npbench-L", "npbench-paper")


def parse(argv):
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    suites = [*cases.OWN_SUITES, "corpus", "npbench", "costs"]
    add("--suites", nargs="*", choices=suites, help="default: the checkouts, else all others")
    add("--corpus", type=Path, metavar="PATH", help="a folder with checkouts of the real programs")
    add("--npbench", type=Path, metavar="PATH", help="a checkout of NPBench")
    add("--preset", nargs="+", default=["S"], choices=["S", "M", "L", "paper"])
    add("--only", nargs="+", metavar="CASE", help="such as diffuse, rk4 or rk4:100x")
    contestants = [name for name in report.TITLES if name != "other"]
    add("--contestants", nargs="+", choices=contestants, help="default: those installed")
    add("--beside", type=Path, metavar="PATH", help="another checkout of tracelab, to compete too")
    add("--torch-python", metavar="PATH", help="an interpreter that has torch, if this has not")
    add("--quick", action="store_true", help="tracelab only, with few repeats and no pauses")
    add("--limit", type=int, default=60, metavar="SECONDS", help="for each process (default: 60)")
    add("--verbose", "-v", action="store_true", help="say why lines are not native; show errors")
    add("--json", type=Path, metavar="PATH", help="merge the results into this file")
    add("--docs", action="store_true", help=f"merge into {RESULTS.name} and rewrite the docs")
    options = parser.parse_args(argv)
    if options.suites is None:
        own = [*cases.OWN_SUITES, *([] if options.only else ["costs"])]
        options.suites = [name for name in ("corpus", "npbench") if getattr(options, name)] or own
    if "npbench" in options.suites:
        if not (options.npbench and (options.npbench / "bench_info").is_dir()):
            parser.error("--npbench must be the path of a checkout of NPBench")
        options.npbench = options.npbench.resolve()
    if not options.torch_python and importlib.util.find_spec("torch"):
        options.torch_python = sys.executable
    if not options.contestants:
        peers = ["numba", "torch"] if options.torch_python else ["numba"]
        peers += ["pypy"] * bool(shutil.which("pypy3"))
        options.contestants = ["tracelab", *([] if options.quick else peers)]
    if options.beside:
        if not (options.beside / "tracelab" / "__init__.py").exists():
            parser.error("--beside must be the path of a checkout of tracelab")
        options.contestants.append("other")
    options.json = options.json or (RESULTS if options.docs else None)
    options.cases = list(_selected(options))
    if options.only and not options.cases:
        parser.error(f"no case is called {' or '.join(options.only)}")
    if "corpus" in options.suites:
        if not options.corpus:
            parser.error("the corpus suite needs --corpus, the folder of its checkouts")
        options.corpus = options.corpus.resolve()
        chosen = [name for suite, name in options.cases if suite == "corpus"]
        if missing := workloads.missing(options.corpus, chosen):
            parser.error(f"{options.corpus} has no checkout of {', '.join(missing)}")
    return options


def _selected(options):
    presets = options.preset if "npbench" in options.suites else []
    own = [suite for suite in ("corpus", *cases.OWN_SUITES) if suite in options.suites]
    for suite in [*own, *[f"npbench-{preset}" for preset in presets]]:
        for name in cases.names(suite, options.npbench):
            if not options.only or {name, name.partition(":")[0]} & set(options.only):
                yield suite, name


def machine():
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    versions = [f"{name} {importlib.metadata.version(name)}" for name in ("numpy", "numba")]
    return (
        f"{model[1] if model else platform.processor()}, {os.cpu_count()} cores, "
        f"{platform.system()}, Python {platform.python_version()}, {', '.join(versions)}."
    )


def threads(options):
    """For every contestant that can be asked, since those that are left out keep their figures."""
    found = harness.in_process(contest.threads, contestants=["numpy", "tracelab", "numba"])
    if options.torch_python:
        python = options.torch_python
        found |= harness.in_process(contest.threads, python=python, contestants=["torch"])
    return {name: count for name, count in found.items() if isinstance(count, int)}


def compete(suite, name, options, torch_cache):
    """Every contestant's record for one case. Empty if NumPy itself fails."""
    if suite == "corpus":
        records = runs.measure(name, str(options.corpus), options.limit)
        for contestant, record in records.items():
            show(name, contestant, record, options.verbose)
        return {} if "error" in records["numpy"] else records
    records = {}
    with tempfile.TemporaryDirectory(prefix="tracelab-benchmark-") as scratch:
        for contestant in ["numpy", *options.contestants]:
            time.sleep(0 if options.quick else PAUSE)
            if contestant == "pypy":
                if suite == "everyday":
                    records["pypy"] = pypy.run(name, options.limit, records["numpy"]["time"])
                    show(name, contestant, records["pypy"], options.verbose)
                continue
            record = records[contestant] = harness.in_process(
                contest.run,
                python=options.torch_python if contestant == "torch" else None,
                limit=options.limit,
                cache=torch_cache if contestant == "torch" else None,
                first_on_path=str(options.beside.resolve()) if contestant == "other" else None,
                suite=suite,
                name=name,
                checkout=str(options.npbench),
                contestant=contestant,
                reference=f"{scratch}/reference.pickle",
                budget=0.1 if options.quick else 0.4,
                memory=suite not in LARGE_SUITES,
            )
            record["baseline"] = records["numpy"].get("time")
            record["limit"] = options.limit
            show(name, contestant, record, options.verbose)
            if "error" in records["numpy"]:
                return {}
    return records


def show(name, contestant, record, verbose):
    """Print a record, and take out of it what is too long to keep."""
    notes = [*record.pop("notes", ()), *record.pop("stderr", "").splitlines()]
    parts = [record.get("error", "")]
    if "first_call" in record:
        later = (
            f"{report.cell(record):>6} {report.duration(record['time']):>8}"
            if "time" in record
            else ""
        )
        parts.insert(0, f"{later:<15}  first {report.duration(record['first_call']):>8}")
    if "ops" in record:
        parts.insert(
            1, "{native_ops}/{ops} native, {graphs} graphs, {breaks} breaks".format(**record)
        )
    if contestant != "numpy" or "error" in record:
        print(f"{name:<24} {contestant:<10}", *parts, sep="  ", flush=True)
    for note in dict.fromkeys(notes) if verbose else ():
        print("     ", note)


def main(argv=None):
    options = parse(argv)
    results = {"suites": {}, "costs": {}}
    if options.json and options.json.exists():
        results = json.loads(options.json.read_text())
    if options.suites:
        results["machine"] = machine()
    if options.docs and options.cases and not options.quick:
        results["threads"] = results.get("threads", {}) | threads(options)

    def save():
        if options.json:
            options.json.write_text(json.dumps(results, indent=1) + "\n")

    right = True
    with tempfile.TemporaryDirectory(prefix="tracelab-benchmark-") as torch_cache:
        if options.cases and "torch" in options.contestants:
            harness.in_process(contest.prime_torch, python=options.torch_python, cache=torch_cache)
        for suite, name in options.cases:
            if records := compete(suite, name, options, torch_cache):
                results["suites"].setdefault(suite, {}).setdefault(name, {}).update(records)
                save()
            ours = [records.get(contestant, {}) for contestant in ("tracelab", "background")]
            right &= bool(records) and not any("error" in record for record in ours)
    if "costs" in options.suites:
        for name, record in costs.measure(options.torch_python):
            print(name, record, flush=True)
            results["costs"][name] = record
            right &= "error" not in record
        print(f"\n{report.costs(results['costs'])}")
    save()
    for suite in dict.fromkeys(suite for suite, _ in options.cases if suite in results["suites"]):
        print(f"\n{suite}\n{pages.summary(suite, results['suites'][suite])}")
    if options.docs:
        pages.rewrite(results)
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
