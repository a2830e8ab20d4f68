"""How a compiled function travels to another process."""

from __future__ import annotations

import collections
import contextlib
import functools
import pickle
import sys
from collections.abc import Callable
from types import FrameType

from tracelab.runtime.dispatch.cache import Unit

_MOST_KEPT = 32

# A worker gets a new copy of a function with each task. The copies share what was compiled.
_received: collections.OrderedDict[str, Unit] = collections.OrderedDict()


def unit_for(token: str, new: Callable[[], Unit]) -> Unit:
    """The unit for all copies of the function that has this token."""
    # It takes no lock, which a fork could leave held. Another thread may drop any item at any time.
    unit = _received.get(token) or new()
    unit.token, unit.is_for_copies = token, True
    unit = _received.setdefault(token, unit)
    with contextlib.suppress(KeyError):
        _received.move_to_end(token)
        if len(_received) > _MOST_KEPT:
            _received.popitem(last=False)
    return unit


def forget_received() -> None:
    _received.clear()


def goes_by_name(value: object, module: str, name: str, caller: FrameType) -> bool:
    """Whether the pickler at work in `caller` would send a plain function in its place by name."""
    found = functools.reduce(
        lambda owner, part: getattr(owner, part, None), name.split("."), sys.modules.get(module)
    )
    if found is not value:
        return False
    pickler = caller.f_locals.get("self") if caller.f_code.co_name in ("dump", "save") else None
    if isinstance(pickler, getattr(sys.modules.get("dill"), "Pickler", ())):
        return module != "__main__"
    if not (isinstance(pickler, pickle.Pickler) and hasattr(pickler, "globals_ref")):
        return True
    # It is cloudpickle, or joblib's copy of it, and a worker has another `__main__`.
    listed = caller.f_globals.get("list_registry_pickle_by_value", set)()
    return not any(f"{module}.".startswith(f"{each}.") for each in ("__main__", *listed))
