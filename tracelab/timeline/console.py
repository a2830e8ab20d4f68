"""Text for `print`, which raises on what the console's encoding lacks."""

from __future__ import annotations

import sys

_IN_ASCII = str.maketrans({"→": "->", "…": "...", "·": "|", "µ": "u"})


def for_console(text: str) -> str:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if encoding.lower().startswith("utf"):
        return text
    return text.translate(_IN_ASCII).encode(encoding, "backslashreplace").decode(encoding)
