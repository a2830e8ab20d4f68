"""Random programs, broken at random instructions, behave as in plain Python.

FUZZ_PROGRAMS sets how many are tried, FUZZ_SEED which, and FUZZ_STATEMENTS how long they may be.
"""

import os

from hypothesis import HealthCheck, given, note, seed, settings
from hypothesis import strategies as st

from tests.fuzz import hooks
from tests.fuzz.program_checks import CALLS, check_program
from tests.fuzz.program_writer import ProgramWriter

PROGRAMS = int(os.environ.get("FUZZ_PROGRAMS", "100"))
SIZE = int(os.environ.get("FUZZ_STATEMENTS", "6"))
# The first two calls share an entry. A third one makes the function recompile.
SEQUENCES = [CALLS[:2], *[(*CALLS[:2], last) for last in CALLS[2:]]]


@st.composite
def programs(draw):
    return ProgramWriter(lambda count: draw(st.integers(0, count - 1)), SIZE).program()


def check_programs(check):
    @seed(int(os.environ.get("FUZZ_SEED", "0")))
    @settings(
        max_examples=PROGRAMS, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    @given(programs(), st.lists(st.integers(0, 999), max_size=4), st.sampled_from(SEQUENCES))
    def check_each(source, breaks, calls):
        note(source)
        check(source, [at / 999 for at in breaks], calls)

    check_each()


def test_compiled_program_behaves_like_the_plain_one():
    check_programs(check_program)


def test_so_does_it_when_traces_are_put_off():
    def check(source, *rest):
        check_program(source, *rest, prepare=lambda each: hooks.postpone_traces(each, source))

    check_programs(check)


def test_so_does_it_with_native_kernels():
    ran = []

    def check(*program):
        with hooks.watching() as reached, hooks.unoptimised():
            check_program(*program, backend=hooks.native_backend(reached, always=True))
        ran.append("ran a kernel" in reached)

    check_programs(check)
    assert sum(ran) > 0.8 * PROGRAMS
