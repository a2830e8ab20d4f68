"""Runs a range of seeds: `python -m tests.fuzz.loop_programs 0 1000`.

Each program that differs from plain Python is shrunk, and printed as a script that shows it.
"""

import argparse
import os
import sys
from pathlib import Path

# Before NumPy is imported. Its idle threads would only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from tests.fuzz.loop_programs.campaign import Campaign
from tests.fuzz.loop_programs.worker import Worker


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="how many programs to run")
    parser.add_argument("--faults", type=int, default=1, help="stop after so many differences")
    parser.add_argument("--whole", action="store_true", help="do not shrink them")
    parser.add_argument(
        "--moves", action="store_true", help="start in NumPy, and move to kernels at random trips"
    )
    parser.add_argument("--save", type=Path, help="a directory for their scripts")
    options = parser.parse_args()
    with Worker() as worker:
        campaign = Campaign(worker, shrinks=not options.whole, moves=options.moves)
        for seed in range(options.first, options.first + options.count):
            if script := campaign.run(seed):
                print(script, flush=True)
                if options.save:
                    options.save.mkdir(parents=True, exist_ok=True)
                    (options.save / f"seed_{seed}.py").write_text(script)
            if len(campaign.failed) >= options.faults:
                break
            if campaign.programs % 500 == 0:
                print(campaign.progress(), flush=True)
    print(campaign.summary())
    return bool(campaign.failed)


if __name__ == "__main__":
    sys.exit(main())
