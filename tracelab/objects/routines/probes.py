"""Numbers and tuples on the machine stack, for lookups that keep no reference to their key."""

from __future__ import annotations

from tracelab.cpython import layouts as at
from tracelab.objects.routines.dsl import inline, routine
from tracelab.objects.routines.memory import BASE, FLOAT, INT, TAG_FLOAT, TAG_INT, TUPLE, set_size
from tracelab.objects.routines.primitives import from_bits, set_real, set_word, shift_right

_LASTING = 1 << 30  # Their reference count.


@inline
def _header(o: int, cls: int) -> None:
    set_word(o, _LASTING)
    set_word(o + at.TYPE, cls)


@inline
def stack_int(o: int, n: int) -> None:
    """It fills five words."""
    _header(o, INT)
    size = -n if n < 0 else n
    high = shift_right(size, at.DIGIT_BITS)
    set_size(o, (size != 0) + (high != 0) + (high >= BASE), n < 0)
    set_word(o + at.DIGITS, size & BASE - 1 | (high & BASE - 1) << 32)
    set_word(o + at.DIGITS + 8, high >> at.DIGIT_BITS)


@inline
def stack_float(o: int, x: float) -> None:
    _header(o, FLOAT)
    set_real(o + at.FLOAT_VALUE, x)


@routine
def stack_mixed(o: int, tag: int, bits: int) -> int:
    if tag > TAG_FLOAT:
        return tag
    if tag == TAG_INT:
        stack_int(o, bits)
    else:
        stack_float(o, from_bits(bits))
    return o


@inline
def stack_tuple(o: int, size: int) -> None:
    _header(o, TUPLE)
    set_word(o + at.SIZE, size)
