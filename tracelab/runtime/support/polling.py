"""Finds out, at a safepoint, whether the Python state that a loop reads has changed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tracelab.guards.probes import same_value
from tracelab.guards.script import HELPERS, Constants, Loader, define
from tracelab.guards.sources import Source


class Poller:
    """Reads each source again from the objects that the call began with."""

    def __init__(self, sources: list[Source], loaded: Mapping[str, Any]) -> None:
        """Nothing depends on a source that the entry has not `loaded`."""
        self._readers = [(each, _reader(each)) for each in sources if each.name in loaded]

    def changed(self, loaded: Mapping[str, Any]) -> str:
        """The label of the first source that differs from what the entry loaded, if any does."""
        for source, read in self._readers:
            try:
                if not same_value(read(loaded), loaded[source.name]):
                    return source.label
            except (LookupError, AttributeError, ValueError):
                return source.label
        return ""


def _reader(source: Source) -> Any:
    loader = Loader(Constants())
    parts = [
        f"loaded[{part.name!r}]" if type(part) is Source else loader.name(part)
        for part in source.parts
    ]
    text = f"def read(loaded): return {source.template.format(*parts)}"
    return define(text, "read", HELPERS | loader.constants.objects)
