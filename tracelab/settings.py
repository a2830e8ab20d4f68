"""Process-wide settings (`tracelab.config`) and the options of one compiled function."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


def _flag(name: str, default: bool) -> bool:
    text = os.environ.get(f"TRACELAB_{name}", "").strip().lower()
    return text not in ("0", "false", "no", "off") if text else default


def _count(name: str, default: int) -> int:
    text = os.environ.get(f"TRACELAB_{name}", "").strip()
    if text and not text.isdecimal():
        raise ValueError(f"TRACELAB_{name} must be a whole number, not {text!r}")
    return int(text) if text else default


def _seconds(name: str, default: float) -> float:
    text = os.environ.get(f"TRACELAB_{name}", "").strip()
    try:
        return float(text or default)
    except ValueError:
        raise ValueError(f"TRACELAB_{name} must be a number of seconds, not {text!r}") from None


def _names(name: str) -> tuple[str, ...]:
    return tuple(os.environ.get(f"TRACELAB_{name}", "").replace(",", " ").split())


@dataclass(slots=True)
class Config:
    """Each field starts from the environment variable `TRACELAB_<NAME>`, if that is set."""

    recompile_limit: int = field(default_factory=lambda: _count("RECOMPILE_LIMIT", 8))
    suppress_errors: bool = field(default_factory=lambda: _flag("SUPPRESS_ERRORS", True))
    verbose: bool = field(default_factory=lambda: _flag("VERBOSE", False))
    verify: bool = field(default_factory=lambda: _flag("VERIFY", False))
    skipped_passes: tuple[str, ...] = field(default_factory=lambda: _names("SKIPPED_PASSES"))
    # None stands for the platform's cache directory.
    cache_dir: str | os.PathLike[str] | None = field(
        default_factory=lambda: os.environ.get("TRACELAB_CACHE_DIR") or None
    )
    # Of processor time, for one kernel.
    compile_time_limit: float = field(default_factory=lambda: _seconds("COMPILE_TIME_LIMIT", 15))


config = Config()


@dataclass(frozen=True)
class Options:
    """The keyword arguments of `jit`."""

    backend: str | Callable[..., Any] = "numba"
    fullgraph: bool = False
    dynamic: bool | None = None
    parallel: bool = True
    cache: bool = True
    autotune: bool = False
    check: bool = False
    background: bool = False
    watch: bool = False

    @property
    def suits_objects(self) -> bool:
        """Whether the object compiler may take over. The other options are there to see graphs."""
        return self.backend == "numba" and not (self.fullgraph or self.watch or self.check)

    def __post_init__(self) -> None:
        if not callable(self.backend) and self.backend not in ("numba", "eager"):
            raise ValueError(
                f"backend must be 'numba', 'eager' or a callable, not {self.backend!r}"
            )
        if self.dynamic not in (None, True, False):
            raise ValueError(f"dynamic must be None, True or False, not {self.dynamic!r}")
