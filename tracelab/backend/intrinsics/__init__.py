"""The library calls that a kernel makes itself, by family. `@intrinsic` declares each one."""

from tracelab.backend.intrinsics import draws, numba_calls, searches, solvers, sorts  # noqa: F401
