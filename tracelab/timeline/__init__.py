"""The recorder, sessions and their file format. Nothing here imports the compiler."""

from tracelab.timeline.session import Session, diff, load, merge

__all__ = ["Session", "diff", "load", "merge"]
