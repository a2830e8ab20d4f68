"""Records `torch.compile` into sessions. torch is imported only once a recording begins."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager

from tracelab.dynamo import internals
from tracelab.dynamo.places import MakerOf
from tracelab.timeline import Session
from tracelab.timeline.records import ValueRecord


def recording(session: Session, maker_of: MakerOf) -> AbstractContextManager[None]:
    """Raises TracelabError if torch is missing, or is a release that does not fit."""
    internals.require_fit()
    from tracelab.dynamo import hooks

    return hooks.recording(session, maker_of)


def describe_real(value: object) -> ValueRecord | None:
    """A tensor, a module or a container of them, in the words of a recording; else None."""
    if "tracelab.dynamo.values" not in sys.modules:
        return None
    from tracelab.dynamo import values

    return values.of_real_tensors(value)
