"""Whose code a file is, and Dynamo's sources in the user's words."""

from __future__ import annotations

import functools
import importlib.util
import os
import re
import sysconfig
from collections.abc import Callable, Mapping
from types import CodeType
from typing import Any, NamedTuple

# The function that made the cell of a free variable, given its name, its code and the globals.
MakerOf = Callable[[str, CodeType, dict[str, Any]], str]

_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_STANDARD_LIBRARY = (sysconfig.get_path("stdlib") + os.sep, "<frozen ", "<string>")
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep

_MEMBER = re.compile(r"\._(?:modules|parameters|buffers)\['([^'\\]+)'\]")
_BUILTIN = re.compile(r"\bG\['__builtins_dict__\w*'\]\['(\w+)'\]")
_VARIABLE = re.compile(r"\b[LG]\['([\w.]+)'\]")
_NUMPY = re.compile(r"___from_numpy\(([^()]*)\)")
_CELL = re.compile(r"\.__closure__\[\d+\]\.cell_contents")


class Place(NamedTuple):
    """A step, with the innermost frame and the line of the user's at which it stands."""

    step: int
    frame: int
    file: str
    line: int


@functools.cache
def _torch_folder() -> str:
    spec = importlib.util.find_spec("torch")
    return os.path.dirname((spec and spec.origin) or "torch") + os.sep


def is_installed(file: str) -> bool:
    return any(folder in file for folder in _INSTALLED)


def is_folded(file: str) -> bool:
    """Code of torch or of Python itself. A model from another package counts as the user's."""
    if file.startswith((_torch_folder(), _OURS)):
        return True
    return file.startswith(_STANDARD_LIBRARY) and not is_installed(file)


def _member(match: re.Match[str]) -> str:
    name = match[1]
    return f".{name}" if name.isidentifier() else f"[{name if name.isdecimal() else repr(name)}]"


def _variable(match: re.Match[str]) -> str:
    name = match[1]
    return name[9:].replace("_dot_", ".") if name.startswith("__import_") else name


def plain(text: str, cells: Mapping[str, str]) -> str:
    """`L['self']._modules['layers']._modules['2']` is `self.layers[2]`.

    `cells` has the variable's name for each source that ends in a cell's contents.
    """
    if "__closure__" in text:
        text = _CELL.sub(lambda match: _cell(match, cells), text)
    text = _NUMPY.sub(r"\1", text)
    return _VARIABLE.sub(_variable, _BUILTIN.sub(r"\1", _MEMBER.sub(_member, text)))


def _cell(match: re.Match[str], cells: Mapping[str, str]) -> str:
    head = match.string[: match.end()]
    name = next((name for source, name in cells.items() if head.endswith(source)), "")
    return f".<closure>.{name}" if name else match[0]
