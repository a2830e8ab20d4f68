"""What tracelab takes for granted about other software, and the checks that it is so here.

Code that rests on a private detail, or copies another library's digits, asks first:

    @assumption("numpy.sorts", "sorts are left to NumPy")
    def ASSUMED_SORTS() -> None:
        expect(our_way(example) == their_way(example), "their table is laid out differently")

    if reason := ASSUMED_SORTS.failure():
        ...  # Do without, and give the reason.
"""

from __future__ import annotations

import contextlib
import hashlib
import platform
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tracelab import disk
from tracelab.version import VERSION

Check = Callable[[], None]

REGISTRY: dict[str, Assumption] = {}


class MismatchError(Exception):
    """The real thing is not as assumed."""


def expect(condition: object, otherwise: str) -> None:
    """For checks. `otherwise` says what was found instead."""
    if not condition:
        raise MismatchError(otherwise)


class Assumption:
    def __init__(
        self,
        name: str,
        consequence: str,
        check: Check,
        depends_on: Callable[[], object] | None = None,
        essential: bool = False,
    ) -> None:
        self.name = name
        self.consequence = consequence
        self.check = check
        self.essential = essential
        self.finding: str | None = None  # None until it is checked, and empty if it holds.
        self._depends_on = depends_on
        if REGISTRY.setdefault(name, self) is not self:
            raise ValueError(f"the assumption {name} is declared twice")

    def failure(self) -> str:
        """Why the feature is off, or nothing if the assumption holds."""
        if self.finding is None:
            stored = disk.read(self._key()) if self._depends_on else None
            self.finding = self.examine() if stored is None else stored.decode()
        return self.finding and f"{self.consequence}: {self.finding} (check `{self.name}`)"

    def holds(self) -> bool:
        return not self.failure()

    def examine(self) -> str:
        """Run the check, whatever is known already, and give what it finds."""
        finding = ""
        try:
            with np.errstate(all="ignore"):
                self.check()
        except MismatchError as mismatch:
            finding = str(mismatch)
        except (MemoryError, RecursionError):
            raise  # They say nothing about the assumption.
        except Exception as error:
            # It may pass, so the next process tries again.
            return f"{type(error).__name__}: {error}"
        # A program that has turned the cache off must not find one made for it.
        if self._depends_on and disk.exists():
            disk.write(self._key(), finding.encode())
        return finding

    def _key(self) -> str:
        assert self._depends_on is not None
        source = b""
        with contextlib.suppress(AttributeError, OSError):
            source = Path(self.check.__code__.co_filename).read_bytes()
        facts = VERSION, sys.version, platform.machine(), np.__version__, self._depends_on()
        return f"assumption {self.name} {hashlib.sha256(source).hexdigest()} {facts}"


def assumption(
    name: str,
    consequence: str,
    *,
    depends_on: Callable[[], object] | None = None,
    essential: bool = False,
) -> Callable[[Check], Assumption]:
    """Declare an assumption by its check, which raises if it does not hold.

    consequence: what happens then, as a clause.
    depends_on: for a check that takes more than a millisecond. Its finding is then kept in the disk
        cache, for as long as the `repr` of what this gives stays the same, and so do the check's
        file, the kind of processor and the versions of Python, NumPy and tracelab. Any other check
        runs once in each process.
    essential: whether there is no native code without it.
    """
    return lambda check: Assumption(name, consequence, check, depends_on, essential)


def failures() -> dict[str, str]:
    """The reasons for the features that this process has turned off so far, by name."""
    return {name: each.failure() for name, each in list(REGISTRY.items()) if each.finding}
