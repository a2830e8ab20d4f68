"""Keeps the values of environment variables out of recorded text, since sessions get shared.

Reading one is a graph break, after which its value is a string like any other. So values are
recognised by their text, and more eagerly once the traced code has mentioned the variable's name.
"""

from __future__ import annotations

import os
import re

MASK = "<from os.environ>"
# A shorter value, such as "1", would mask ordinary strings and numbers.
_SHORTEST = 4
# From this length on, a value is recognised inside other text, and by a piece of it.
_DISTINCTIVE = 8
_QUOTED = re.compile(r"""(['"])((?:\\.|(?!\1)[^\\\n])*)\1""")
_NUMBER = re.compile(r"(?<![\w.])\d[\d.]*(?![\w.])")


class Secrets:
    def __init__(self) -> None:
        self._environment: dict[str, str] = {}
        self._whole: set[str] = set()
        self._long: list[str] = []
        self._named: frozenset[str] = frozenset()

    def refresh(self, *, forget: bool = False) -> None:
        """Named values are kept unless told: a call may remove the variable that it has read."""
        environment = dict(os.environ)
        if forget:
            self._named &= set(environment.values())
        if environment != self._environment:
            values = {value for value in environment.values() if len(value) >= _SHORTEST}
            values |= {repr(value)[1:-1] for value in values}
            self._long = sorted((v for v in values if len(v) >= _DISTINCTIVE), key=len)[::-1]
            self._environment, self._whole = environment, values

    def in_string(self, text: str) -> str:
        """Mask the contents of a string."""
        if value := self._environment.get(text):
            self._named |= {value}
        if text in self._whole or text in self._named:
            return MASK
        if len(text) < _DISTINCTIVE:
            return text
        for secret in (*self._long, *self._named):
            if secret in text and len(secret) >= _DISTINCTIVE:
                text = text.replace(secret, MASK)
        piece = text.lower().replace("\\\\", "\\")  # It may come from a repr.
        return MASK if any(piece in value.lower() for value in self._named) else text

    def in_number(self, text: str) -> str:
        return MASK if len(text) >= _SHORTEST and text in self._named else text

    def in_code(self, text: str) -> str:
        """Mask literals only: a name may happen to equal a variable's value."""
        if "'" in text or '"' in text:
            text = _QUOTED.sub(lambda match: match[1] + self.in_string(match[2]) + match[1], text)
        return _NUMBER.sub(lambda match: self.in_number(match[0]), text) if self._named else text

    def in_message(self, text: str) -> str:
        return self.in_string(self.in_code(text))


secrets = Secrets()
