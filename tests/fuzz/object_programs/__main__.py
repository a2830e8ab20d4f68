"""python -m tests.fuzz.object_programs FIRST COUNT, or FIRST alone to see that program."""

import argparse
import faulthandler
import sys
import tempfile

import tracelab
from tests.fuzz.object_programs.checking import EndlessError, check
from tests.fuzz.object_programs.writer import write


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int, nargs="?")
    options = parser.parse_args()
    if options.count is None:
        return print(write(options.first))
    faulthandler.enable()
    tracelab.config.suppress_errors = False
    different = native = skipped = 0
    with tempfile.TemporaryDirectory() as tracelab.config.cache_dir:
        for seed in range(options.first, options.first + options.count):
            print(f"{seed}\r", end="", file=sys.stderr)  # For a crash.
            try:
                difference, calls = check(seed)
            except EndlessError:
                skipped += 1
                continue
            different, native = different + bool(difference), native + bool(calls)
            if difference:
                print(f"seed {seed}:\n{difference}", flush=True)
    ran = options.count - skipped
    print(f"{ran} programs, {native} with native code, {different} different, {skipped} skipped")
    return bool(different)


sys.exit(main())
