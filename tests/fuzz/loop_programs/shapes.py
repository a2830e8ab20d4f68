"""Shapes whose lengths are names, so that one program suits arguments of many sizes."""

from typing import NamedTuple

# A part of an axis: its length, and the slices that have that length.
PARTS = {
    "all": ("{n}", (":", ":", ":", ":", "::-1")),
    "less one": ("max({n} - 1, 0)", ("1:", ":-1", "1:", ":-1", ":0:-1", "-2::-1")),
    "less two": ("max({n} - 2, 0)", ("2:", "1:-1", ":-2")),
    "half": ("({n} // 2)", ("1::2", ":-1:2", ":{n} // 2", "{n} - {n} // 2:", "-2::-2")),
    "three": ("min({n}, 3)", (":3", "-3:", "2::-1")),
    "before": ("{i}", (":{i}", ":{i}", "{n} - {i}:")),
    "after": ("({n} - {i})", ("{i}:", "{i}:", ":{n} - {i}")),
    "any": ("len(np.arange({n})[{i}])", ("{i}",)),
}


class Axis(NamedTuple):
    whole: str  # The length that it is a part of, as source.
    part: str = "all"
    at: str = ""  # Where the parts "before" and "after" meet, or the slice of the part "any".

    @property
    def length(self):
        return PARTS[self.part][0].format(n=self.whole, i=self.at)

    def slices_of(self, source):
        """The slices that cut this axis from the axis `source`."""
        if source == self:
            return PARTS["all"][1]
        if source != Axis(self.whole):
            return ()
        return [each.format(n=self.whole, i=self.at) for each in PARTS[self.part][1]]


ONE = Axis("1")


def lengths(shape):
    return f"({', '.join(axis.length for axis in shape)})" if len(shape) != 1 else shape[0].length


def flattened(shape):
    return Axis(f"({' * '.join(sorted(axis.length for axis in shape))})")


def replaced(shape, place, *axes):
    return (*shape[:place], *axes, *shape[place + 1 :])


def inserted(shape, place, axis):
    return (*shape[:place], axis, *shape[place:])
