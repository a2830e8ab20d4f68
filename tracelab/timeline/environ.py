"""Recognises the values of environment variables in text, since sessions get shared.

Reading one is a graph break, or happens before anything is traced. After that its value is a string
or a number like any other, so values are recognised by their text.
"""

from __future__ import annotations

import functools
import itertools
import operator
import os
import re
from collections.abc import Iterable, Iterator
from urllib.parse import parse_qsl, unquote, urlsplit

import numpy as np

MASK = "<from os.environ>"
# A shorter value, such as "1", would mask ordinary strings and numbers.
_SHORTEST = 4
# From this length on, a value is recognised inside other text, and by a piece of it.
_DISTINCTIVE = 8
# Text of this length may have been cut short without a mark.
_LONG_TEXT = 200
_QUOTED = re.compile(r"""(['"])((?:\\.|(?!\1)[^\\\n])*)\1""")
_NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)?(?:[eE][+-]?\d+)?(?!\w|\.\d)")
_NAME = re.compile(r"""['"]([A-Za-z_]\w*)\\?['"]""")
_POWERS_OF_TWO = frozenset(float(1 << bits) for bits in range(65))
_CUT = re.compile(r"""['"]?…""")

Environment = frozenset[tuple[str, str]]


@functools.lru_cache(maxsize=1)
def _shared(environment: Environment) -> Environment:
    return environment


def now() -> Environment:
    """While the environment stays the same, so does this object."""
    return _shared(frozenset(os.environ.items()))


AT_IMPORT = now()


def names_in(text: str) -> set[str]:
    """The strings in it that could name a variable."""
    return set(_NAME.findall(text))


def _parts(value: str) -> Iterator[str]:
    """What a program takes out of a URL."""
    try:
        url = urlsplit(value)
        credentials = (url.username, url.password) if url.scheme and url.netloc else None
    except ValueError:
        return
    if credentials is not None:
        queried = [each for _, each in parse_qsl(url.query)]
        places = [url.netloc, url.hostname, url.path, url.query, url.fragment, *url.path.split("/")]
        distinctive = [each for each in places if each and len(each) >= _DISTINCTIVE]
        for part in filter(None, (*credentials, *queried, *distinctive)):
            yield from (part, unquote(part))


def _number(text: str, *, is_named: bool) -> float | None:
    """The magnitude of a value that is a number, unless programs are full of that number."""
    digits = text.strip().lstrip("+-")
    if len(digits) < _SHORTEST or not _NUMBER.fullmatch(digits):
        return None
    number = float(digits)
    significant = digits.lower().partition("e")[0].replace(".", "").strip("0")
    is_round = len(significant) < _SHORTEST or (digits.isdecimal() and number in _POWERS_OF_TWO)
    return number if is_named or not is_round else None


class Secrets:
    """`named` are the variables that the program mentions, whose values are sought more eagerly."""

    def __init__(self, environment: Environment, named: frozenset[str]) -> None:
        self._named = {value for name, value in environment if name in named and value}
        values = {value for _, value in environment}
        parts = {part for value in values for part in _parts(value)}
        whole = {value for value in values | parts if len(value) >= _SHORTEST} | self._named
        self._whole = whole | {form(value)[1:-1] for value in whole for form in (repr, ascii)}
        self._long = sorted((v for v in self._whole if len(v) >= _DISTINCTIVE), key=len)[::-1]
        # Outside strings these could be a name, or a stretch of another number.
        self._unmistakable = [v for v in self._long if not re.fullmatch(r"[A-Za-z_]+|[\d.]+", v)]
        self._lowered = [value.lower() for value in self._named]
        numbers = {_number(value, is_named=value in self._named) for value in values | parts}
        exact = {number for number in numbers if number}
        with np.errstate(all="ignore"):
            single = {form(np.float32(number)) for number in exact for form in (float, str)}
        self._numbers = exact | set(map(float, single))

    def is_secret(self, number: float) -> bool:
        return abs(number) in self._numbers

    def in_code(self, text: str) -> str:
        """Mask literals, but not a name that happens to equal a variable's value."""
        if "'" in text or '"' in text:
            text = _QUOTED.sub(self._in_literal, text)
        text = _without(self._unmistakable, text)
        return _NUMBER.sub(self._in_number, text) if self._numbers else text

    def in_message(self, text: str) -> str:
        return self._in_string(self.in_code(text))

    def _in_literal(self, match: re.Match[str]) -> str:
        quote, text = match[1], self._in_string(match[2])
        if match.string.startswith("…", match.end()):
            text = _without(self._long, text + "…")[:-1]
        return f"'{MASK}'" if text == MASK else quote + text + quote

    def _in_number(self, match: re.Match[str]) -> str:
        return MASK if self.is_secret(float(match[0])) else match[0]

    def _in_string(self, text: str) -> str:
        if text in self._whole:
            return MASK
        piece = text.lower().replace("\\\\", "\\")  # It may come from a repr.
        if len(text) >= _DISTINCTIVE and any(piece in value for value in self._lowered):
            return MASK
        return _without(self._long, text)


def _without(secrets: list[str], text: str) -> str:
    """Mask each secret, also where the text was cut short in the middle of it."""
    for secret in secrets if len(text) >= _DISTINCTIVE else ():
        start = 0
        while (start := text.find(secret[:_DISTINCTIVE], start)) >= 0:
            matches = map(operator.eq, secret, text[start : start + len(secret)])
            end = start + sum(itertools.takewhile(bool, matches))
            is_cut = _CUT.match(text, end) or end == len(text) >= _LONG_TEXT
            if end - start == len(secret) or is_cut:
                text = text[:start] + MASK + text[end:]
                start += len(MASK)
            else:
                start += 1
    return text


@functools.lru_cache(maxsize=4)
def _secrets(environment: Environment, named: frozenset[str]) -> Secrets:
    return Secrets(environment, named)


def secrets(seen: Iterable[Environment] = (), mentioned: Iterable[str] = ()) -> Secrets:
    """Those of the environment as it was at import, as it was `seen`, and as it is now."""
    environment = AT_IMPORT.union(now(), *set(seen))
    return _secrets(environment, frozenset(name for name, _ in environment).intersection(mentioned))
