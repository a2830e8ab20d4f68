"""The public exceptions."""


class TracelabError(Exception):
    """Base class of every error that tracelab raises."""


class GraphBreakError(TracelabError):
    """Code that had to be captured whole could not be."""


class RecompileLimitError(TracelabError):
    """A function compiled with `fullgraph=True` needed more than `recompile_limit` entries."""


class InternalError(TracelabError):
    """A fault in tracelab itself, not in the code that it was compiling."""


class PackageError(TracelabError):
    """A compiled package could not be written or does not fit this process."""


class SessionFormatError(TracelabError):
    """A file is not a session that this version can read."""
