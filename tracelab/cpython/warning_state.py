"""What the `warnings` module is set to do. From Python 3.14 on that may belong to a context."""

from __future__ import annotations

import warnings


def is_warning_log(items: object) -> bool:
    """Whether it is the list that an open `catch_warnings(record=True)` appends to."""
    context = getattr(warnings, "_get_context", object)()
    append = getattr(warnings, "_showwarnmsg_impl", None)
    return items is getattr(context, "log", None) or items is getattr(append, "__self__", None)
