"""Random programs, broken at random instructions, behave as in plain Python.

FUZZ_PROGRAMS sets how many are tried, FUZZ_SEED which, and FUZZ_STATEMENTS how long they may be.
"""

import os
import runpy
from pathlib import Path

from hypothesis import HealthCheck, given, note, seed, settings
from hypothesis import strategies as st

SIZE = int(os.environ.get("FUZZ_STATEMENTS", "6"))
HERE = Path(__file__).parent
ProgramWriter = runpy.run_path(HERE / "program_writer.py")["ProgramWriter"]
checks = runpy.run_path(HERE / "program_checks.py")
# The first two calls share an entry. A third one makes the function recompile.
SEQUENCES = [checks["CALLS"][:2], *[(*checks["CALLS"][:2], last) for last in checks["CALLS"][2:]]]


@st.composite
def programs(draw):
    return ProgramWriter(lambda count: draw(st.integers(0, count - 1)), SIZE).program()


@seed(int(os.environ.get("FUZZ_SEED", "0")))
@settings(
    max_examples=int(os.environ.get("FUZZ_PROGRAMS", "100")),
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(programs(), st.lists(st.integers(0, 999), max_size=4), st.sampled_from(SEQUENCES))
def test_compiled_program_behaves_like_the_plain_one(source, breaks, calls):
    note(source)
    checks["check_program"](source, [at / 999 for at in breaks], calls)
