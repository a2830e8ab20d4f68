"""The kinds of guard."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tracelab.guards.sources import Source
from tracelab.guards.wording import brief, type_text


@dataclass(frozen=True)
class Check:
    """`test` is a Python expression over the value, `{0}`, and what was expected, `{1}`.

    When a check `protects` and fails, nothing more may be asked of the value: it could now be an
    object that runs user code.
    """

    test: str
    wording: str
    observe: Callable[[Any], str] = brief
    protects: bool = False
    reveals_data: bool = True


TYPE = Check("type({0}) is {1}", "has type {}", type_text, protects=True, reveals_data=False)
IS = Check("{0} is {1}", "is {}", protects=True, reveals_data=False)
IS_NOT = Check("{0} is not {1}", "is not {}", reveals_data=False)
EQUALS = Check("{0} == {1}", "== {}")
MEASURES = Check("{0} == {1}", "== {}", reveals_data=False)
AT_LEAST = Check("{0} >= {1}", ">= {}", reveals_data=False)
SAME_VALUE = Check("same_value({0}, {1})", "== {}")
DTYPE = Check("{0} is {1} or same_dtype({0}, {1})", "== {}", reveals_data=False)
# Its source asks whether a key is there.
ABSENT = Check("not {0}", "is absent", lambda _: "present", reveals_data=False)
# Loading the value is the whole check.
EXISTS = Check("", "exists", reveals_data=False)


@dataclass(frozen=True)
class Guard:
    """`expected` is a constant or another source.

    A guard on a computed value, such as `rho > 28`, names the inputs that it was computed from as
    its `subjects`, each with the text of the value that it had.
    """

    source: Source
    check: Check
    expected: Any = None
    subjects: tuple[tuple[Source, str], ...] = ()

    @property
    def expected_text(self) -> str:
        if self.check is EXISTS or self.check is ABSENT:
            return "a value" if self.check is EXISTS else "absent"
        return self.expected.label if type(self.expected) is Source else brief(self.expected)

    @property
    def text(self) -> str:
        return self.check.wording.format(self.expected_text)

    @property
    def redacted_text(self) -> str:
        return self.check.wording.format("…") if self.check.reveals_data else self.text
