"""All that a caller can see of one call, and the first difference between two such sights."""

import contextlib
import io
import traceback
import warnings

import numpy as np

import tracelab
from tests.fuzz.loop_programs.arguments import arguments

FILE = "<loop program>"
# From this size NumPy may reuse a temporary, and so give a result and its views another order.
_REUSED_BYTES = 256 * 1024


def observe(function, call, names):
    """Pairs of an aspect and its value."""
    given, memory = arguments(call, names)
    with (
        contextlib.redirect_stdout(io.StringIO()) as printed,
        warnings.catch_warnings(record=True, action="always"),
    ):
        try:
            result, raised = function(*given), None
        except tracelab.TracelabError:
            raise
        except Exception as error:
            entries = traceback.extract_tb(error.__traceback__)
            lines = [each.lineno for each in entries if each.filename == FILE]
            result, raised = None, (type(error).__name__, str(error), lines)
    sight = _Sight(memory)
    sight.facts += [("exception", raised), ("output", printed.getvalue())]
    for name, value in zip(names, given, strict=True):
        sight.add(f"argument {name}", value)
    sight.add("result", result)
    # Last, because this changes the arguments.
    for value in given:
        if isinstance(value, np.ndarray) and value.flags.writeable:
            value[...] = 0
    around = [block for block in memory if not any(_is_frozen(x, block) for x in given)]
    sight.facts.append(("memory around the arguments", [_outline(block) for block in around]))
    return sight.facts


def _is_frozen(value, block):
    return isinstance(value, np.ndarray) and not value.flags.writeable and value.base is block


def _outline(block):
    return np.flatnonzero(block)[:8].tolist()


class _Sight:
    def __init__(self, memory):
        self.facts = []
        self._memory = memory
        self._seen = {}  # By identity: each mutable object and its path.

    def add(self, path, value):
        self.facts.append((f"type of {path}", type(value).__name__))
        if isinstance(value, int | float | complex | str | np.generic | None):
            self.facts.append((f"value of {path}", value))
            return
        if not isinstance(value, tuple):
            _, first = self._seen.setdefault(id(value), (value, path))
            self.facts.append((f"identity of {path}", first))
            if first != path:
                return
        if isinstance(value, np.ndarray):
            self._add_array(path, value)
            return
        if isinstance(value, np.random.Generator):
            self.facts.append((f"value of {path}", value.bit_generator.state))
            return
        is_collection = isinstance(value, tuple | list | set)
        items = list(value if is_collection else getattr(value, "__dict__", value).items())
        self.facts.append((f"length of {path}", len(items)))
        for place, item in enumerate(items):
            self.add(f"{path}[{place}]", item)

    def _add_array(self, path, array):
        strides = [
            s for s, n in zip(array.strides, array.shape, strict=True) if n > 1 <= array.size
        ]
        others = [each for each in self._seen.values() if isinstance(each[0], np.ndarray)]
        sharing = [
            (name, array.ctypes.data - other.ctypes.data)
            for other, name in others[:12] + others[12:][-4:]
            if np.may_share_memory(array, other)
        ]
        is_given = any(array.base is block for block in self._memory)
        owner = array.base if isinstance(array.base, np.ndarray) else array
        aspects = {
            "dtype": array.dtype.str,
            "shape": array.shape,
            "value": array.copy(),
            "order": strides if is_given or owner.nbytes < _REUSED_BYTES // 2 else None,
            "sharing": (is_given, sharing),
            "writeability": array.flags.writeable,
        }
        self.facts += [(f"{aspect} of {path}", value) for aspect, value in aspects.items()]


def first_difference(plain, compiled):
    """Zeros of either sign count as equal: NumPy's own `max` gives one or the other."""
    for (aspect, want), (_, got) in zip(plain, compiled, strict=True):
        if isinstance(want, np.ndarray | np.generic | float | complex):
            same = np.array_equal(want, got) or np.array_equal(want, got, equal_nan=True)
        else:
            same = want == got
        if not same:
            with np.printoptions(threshold=60, linewidth=100):
                return aspect, f"want {want!r}\ngot  {got!r}"
    return None
