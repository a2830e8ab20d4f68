"""The level at which the `tracelab.*` loggers speak."""

from __future__ import annotations

import logging

_PARENT = logging.getLogger("tracelab")


def level_for(logger: logging.Logger) -> int:
    """INFO for a logger that was turned on by name, else DEBUG; 0 if nobody is listening.

    A program that sets the root logger to INFO must print the same compiled as it does plain.
    """
    level = logging.INFO if logger.level or _PARENT.level else logging.DEBUG
    return level if logger.isEnabledFor(level) else 0
