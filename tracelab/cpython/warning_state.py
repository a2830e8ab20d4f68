"""What the `warnings` module is set to do. From Python 3.14 on that may belong to a context."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

# The filters in force: the very list, not a copy.
filters: Callable[[], Any] = getattr(warnings, "_get_filters", lambda: warnings.filters)


def may_raise(category: type[Warning]) -> bool:
    """Whether some warning of this category would be an error."""
    for action, message, covered, module, line in filters():
        if issubclass(category, covered):
            if action == "error":
                return True
            if not (message or module or line):
                return False
    return False


def is_warning_log(items: object) -> bool:
    """Whether it is the list that an open `catch_warnings(record=True)` appends to."""
    context = getattr(warnings, "_get_context", object)()
    append = getattr(warnings, "_showwarnmsg_impl", None)
    return items is getattr(context, "log", None) or items is getattr(append, "__self__", None)
