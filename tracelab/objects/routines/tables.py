"""Lookups in real dicts, sets and instances.

They take only keys whose hash and equality run no code of the user's, and give `UNSURE` for others.
"""

from __future__ import annotations

import ctypes

from tracelab.cpython import layouts as at
from tracelab.objects.routines.dsl import inline, routine
from tracelab.objects.routines.memory import (
    BOOL,
    FLOAT,
    INT,
    NONE,
    NOT_INT,
    OBJECT,
    STR,
    TUPLE,
    incref,
    int_value,
    new_epoch,
    size_of,
    store,
    type_of,
)
from tracelab.objects.routines.primitives import (
    api,
    api32,
    below,
    i8,
    i16,
    i32,
    likely,
    memory,
    real,
    set_u8,
    set_word,
    shift_right,
    u8,
    word,
)

UNSURE = -1  # No hash has this value, and no address.
_MODULUS = 2**61 - 1
_DEEPEST = 40  # Tuples inside one another. CPython compares deeper ones, and minds its limit.
# The constants of xxHash, by which tuples combine the hashes of their items.
_PRIME_1, _PRIME_2, _PRIME_5 = 11400714785074694791, 14029467366897019727, 2870177450012600261
# A byte for each dict, picked by its address. Dicts that share one only lose a fast path.
_MARKS = 1 << 16
_WATCHED = memory("watched_dicts", _MARKS // 8)


@inline
def is_ascii(text: int) -> bool:
    return u8(text + at.STR_STATE) & at.STR_COMPACT_ASCII == at.STR_COMPACT_ASCII


@inline
def _has_identity_only(cls: int) -> bool:
    return word(cls + at.TYPE_COMPARE) == word(OBJECT + at.TYPE_COMPARE)


@inline
def _is_number(cls: int) -> bool:
    return cls in (INT, FLOAT, BOOL)


@inline
def _hash(key: int) -> int:
    cls = type_of(key)
    if cls == STR and word(key + at.STR_HASH) != -1:
        return word(key + at.STR_HASH)
    if cls == INT:
        n = int_value(key)
        if likely(below(n, _MODULUS)):
            return n
    return _other_hash(key)


@routine
def _other_hash(key: int) -> int:
    cls = type_of(key)
    if cls == TUPLE:
        total, index = _PRIME_5, 0
        while index < size_of(key):
            lane = _hash(word(key + at.TUPLE_ITEMS + 8 * index))
            if lane == UNSURE:
                return UNSURE
            total += lane * _PRIME_2
            total = (total << 31 | shift_right(total, 33)) * _PRIME_1
            index += 1
        total += index ^ (_PRIME_5 ^ 3527539)
        return 1546275796 if total == -1 else total
    if cls == FLOAT and real(key + at.FLOAT_VALUE) != real(key + at.FLOAT_VALUE):
        return UNSURE  # Its hash is its address.
    is_plain = word(cls + at.TYPE_HASH) == word(OBJECT + at.TYPE_HASH)
    if is_plain or cls == STR or _is_number(cls) or key == NONE:
        result: int = api.PyObject_Hash(key)
        return result
    return UNSURE


@inline
def equal(a: int, b: int) -> int:
    """As containers compare their items: an object equals itself."""
    return _equal_within(a, b, _DEEPEST)


@inline
def _equal_within(a: int, b: int, levels: int) -> int:
    if a == b:
        return 1
    if type_of(a) == INT and type_of(b) == INT:
        n = int_value(a)
        if likely(n != NOT_INT):
            return n == int_value(b)
    if type_of(a) == STR and type_of(b) == STR:
        return same_text(a, b)
    return _other_equal(a, b, levels)


@routine
def same_text(a: int, b: int) -> bool:
    if a == b:
        return True
    length = size_of(a)
    if length != size_of(b):
        return False
    if not (is_ascii(a) and is_ascii(b)):
        return api32.PyUnicode_Compare(a, b) == 0  # type: ignore[no-any-return]
    a, b = a + at.STR_ASCII_DATA, b + at.STR_ASCII_DATA
    while length > 8:
        length -= 8
        if word(a + length) != word(b + length):
            return False
    if not length:
        return True
    # The word that ends with the text begins in the object's header, which is shifted out.
    return shift_right(word(a + length - 8) ^ word(b + length - 8), 64 - 8 * length) == 0


@routine
def _other_equal(a: int, b: int, levels: int) -> int:
    left, right = type_of(a), type_of(b)
    if left == TUPLE and right == TUPLE:
        if not levels:
            return UNSURE
        index = 0
        while index < size_of(a) and index < size_of(b):
            offset = at.TUPLE_ITEMS + 8 * index
            same = _equal_within(word(a + offset), word(b + offset), levels - 1)
            if same != 1:
                return same
            index += 1
        return size_of(a) == size_of(b)
    if left == FLOAT and right == FLOAT:
        return real(a + at.FLOAT_VALUE) == real(b + at.FLOAT_VALUE)
    if _is_number(left) and _is_number(right):
        result: int = api32.PyObject_RichCompareBool(a, b, 2)
        return result
    return 0 if _is_inert(a) and _is_inert(b) else UNSURE


@inline
def _is_inert(o: int) -> bool:
    cls = type_of(o)
    return cls in (STR, TUPLE) or _is_number(cls) or o == NONE or _has_identity_only(cls)


@inline
def _entries(keys: int) -> int:
    return keys + at.KEYS_INDEXES + (1 << u8(keys + at.KEYS_LOG_BYTES))


@inline
def _index_at(keys: int, slot: int) -> int:
    log_size, indexes = u8(keys + at.KEYS_LOG_SIZE), keys + at.KEYS_INDEXES
    if log_size < 8:
        return i8(indexes + slot)
    if log_size < 16:
        return i16(indexes + 2 * slot)
    return i32(indexes + 4 * slot) if log_size < 32 else word(indexes + 8 * slot)


@routine
def find_value(mapping: int, key: int) -> int:
    """The address of the key's value in a dict, or 0, or `UNSURE`."""
    hashed = _hash(key)
    if hashed == UNSURE:
        return UNSURE
    keys = word(mapping + at.DICT_KEYS)
    mask, entries = (1 << u8(keys + at.KEYS_LOG_SIZE)) - 1, _entries(keys)
    has_hashes = u8(keys + at.KEYS_KIND) == 0
    slot, perturb = hashed & mask, hashed
    while True:
        index = _index_at(keys, slot)
        if index == -1:
            return 0
        if index >= 0:
            entry = entries + (24 * index + 8 if has_hashes else 16 * index)
            held = word(entry)
            if held == key:
                break
            if word(entry - 8 if has_hashes else held + at.STR_HASH) == hashed:
                same = equal(held, key)
                if same == UNSURE:
                    return UNSURE
                if same:
                    break
        perturb = shift_right(perturb, 5)
        slot = slot * 5 + perturb + 1 & mask
    values = word(mapping + at.DICT_VALUES)
    if likely(values == 0):
        return entry + 8
    place = values + at.VALUES_START + 8 * index
    return place if word(place) else 0


@inline
def find_again(place: int, mapping: int, key: int) -> int:
    return place if likely(place) else find_value(mapping, key)


@inline
def find_name(mapping: int, name: int, guess: int) -> int:
    """`find_value`, for a name that is likely to be the entry of this index."""
    keys = word(mapping + at.DICT_KEYS)
    if likely(u8(keys + at.KEYS_KIND) == 1 and guess < word(keys + at.KEYS_COUNT)):
        entry = _entries(keys) + 16 * guess
        if likely(word(entry) == name):
            return entry + 8
    return _find_shared_name(mapping, name, guess)


@routine
def _find_shared_name(mapping: int, name: int, guess: int) -> int:
    """The dict of an instance that has been copied or unpickled shares its keys with others."""
    keys, values = word(mapping + at.DICT_KEYS), word(mapping + at.DICT_VALUES)
    if values and guess < word(keys + at.KEYS_COUNT) and word(_entries(keys) + 16 * guess) == name:
        place = values + at.VALUES_START + 8 * guess
        return place if word(place) else 0
    return find_value(mapping, name)


@inline
def may_overwrite(mapping: int) -> bool:
    """Whether a value can be replaced without a word to a watcher. It counts as a change."""
    if at.HAS_DICT_WATCHERS and u8(mapping + at.DICT_TAG):
        return False
    if at.HAS_DICT_VERSION:
        set_word(mapping + at.DICT_TAG, word(mapping + at.DICT_TAG) + (1 << 40))
    return True


def mark_watched(namespace: dict[str, object]) -> None:
    """Some code assumes one of its values. That may be compiled after the code which stores it."""
    ctypes.c_uint8.from_address(_WATCHED + (id(namespace) >> 6 & _MARKS - 1)).value = 1


@inline
def may_replace(mapping: int, tag: int) -> bool:
    """Whether a value with this tag can take another's place without CPython's help."""
    is_watched = u8(_WATCHED + (mapping >> 6 & _MARKS - 1))
    return not is_watched and _may_hold(mapping, tag) and may_overwrite(mapping)


@inline
def _may_hold(mapping: int, tag: int) -> bool:
    """A dict that the collector does not know must hold nothing that can be in a cycle."""
    if word(mapping - 16) or tag <= 2:
        return True
    return not word(type_of(tag) + at.TYPE_FLAGS) & at.IS_COLLECTED


@inline
def _find_member(members: int, key: int, hashed: int) -> int:
    """The entry of the key in a set, or the empty one where the search ends, or `UNSURE`."""
    mask, table = word(members + at.SET_MASK), word(members + at.SET_TABLE)
    slot, perturb = hashed & mask, hashed
    while True:
        entry = table + 16 * slot
        last = entry + (16 * at.SET_PROBES if slot + at.SET_PROBES <= mask else 0)
        while entry <= last:
            if not word(entry):
                return entry
            if word(entry + 8) == hashed:
                same = equal(word(entry), key)
                if same:
                    return UNSURE if same == UNSURE else entry
            entry += 16
        perturb = shift_right(perturb, 5)
        slot = slot * 5 + perturb + 1 & mask


@routine
def has_member(members: int, key: int) -> int:
    hashed = _hash(key)
    entry = UNSURE if hashed == UNSURE else _find_member(members, key, hashed)
    return UNSURE if entry == UNSURE else word(entry) != 0


@routine
def add_member(members: int, key: int) -> int:
    """Gives `UNSURE` with nothing done, else 0, or 1 for an error."""
    hashed = _hash(key)
    entry = UNSURE if hashed == UNSURE else _find_member(members, key, hashed)
    if entry == UNSURE:
        return UNSURE
    if word(entry):
        return 0
    fill = word(members + at.SET_FILL) + 1
    # CPython reuses the entries of removed members, and grows the table.
    if fill != word(members + at.SET_USED) + 1 or fill * 5 >= word(members + at.SET_MASK) * 3:
        return api32.PySet_Add(members, key) != 0  # type: ignore[no-any-return]
    incref(key)
    set_word(entry, key)
    set_word(entry + 8, hashed)
    set_word(members + at.SET_FILL, fill)
    set_word(members + at.SET_USED, fill)
    return 0


@inline
def values_of(instance: int) -> int:
    """See `layouts.values_of`."""
    if at.VALUES_HAVE_POINTER:
        return word(instance + at.VALUES_POINTER)
    if at.VALUES_ARE_TAGGED:
        tagged = word(instance + at.INSTANCE_DICT)
        return tagged + 1 if tagged & 1 else 0
    return (
        instance + at.VALUES_HEADER + at.VALUES_START if u8(instance + at.VALUES_HEADER + 3) else 0
    )


@inline
def dict_of(instance: int) -> int:
    mapping = word(instance + at.INSTANCE_DICT)
    return 0 if at.VALUES_ARE_TAGGED and mapping & 1 else mapping


@inline
def find_in_dict(instance: int, name: int, guess: int) -> int:
    """`find_value` in the dict of an instance, which may have none."""
    mapping = dict_of(instance)
    return find_name(mapping, name, guess) if likely(mapping) else 0


@inline
def find_attribute(instance: int, index: int, name: int, guess: int) -> int:
    """Like `find_value`. It looks among the values unless `index` is -1, and in the dict unless
    `guess` is.
    """
    values = values_of(instance) if index >= 0 else 0
    if likely(values):
        return values + 8 * index if likely(word(values + 8 * index)) else 0
    return find_in_dict(instance, name, guess) if guess >= 0 else 0


@inline
def find_writable(instance: int, index: int, name: int, guess: int, tag: int) -> int:
    """The address of an attribute that a value with this tag can simply replace, or 0."""
    place = find_attribute(instance, index, name, guess)
    if guess < 0 or (index >= 0 and values_of(instance)):
        return place
    return place if place > 0 and may_replace(dict_of(instance), tag) else 0


@routine
def _lacks_in_dict(instance: int, name: int, has_values: bool) -> bool:
    mapping = dict_of(instance)
    shared = word(type_of(instance) + at.shared_keys_offset()) if has_values else 0
    if mapping and word(mapping + at.DICT_KEYS) == shared:
        return True
    return find_in_dict(instance, name, 0) == 0


@inline
def lacks_attribute(instance: int, name: int, has_values: bool) -> bool:
    """For a name that the shared keys lack."""
    return likely(has_values and values_of(instance)) or _lacks_in_dict(instance, name, has_values)


@routine
def find_global(globals: int, builtins: int, name: int) -> int:
    place = find_value(globals, name)
    return place if place else find_value(builtins, name)


@inline
def append_value(values: int, index: int, o: int) -> None:
    """Fill an empty place, note the order, and take over the reference."""
    set_word(values + 8 * index, o)
    if at.VALUES_ARE_EMBEDDED:
        count = u8(values - 7)
        set_u8(values + 8 * u8(values - 8) + count, index)
        set_u8(values - 7, count + 1)
    else:
        count = u8(values - 2) + 1
        set_u8(values - 2 - count, index)
        set_u8(values - 2, count)


@routine
def set_attribute(instance: int, index: int, name: int, o: int) -> int:
    """For a class with shared keys, which have the name at this index. Gives -1 for an error."""
    values = values_of(instance)
    if not values or dict_of(instance):
        result: int = api32.PyObject_GenericSetAttr(instance, name, o)
        new_epoch()
        return result
    incref(o)
    if word(values + 8 * index):
        store(values + 8 * index, o)
    else:
        append_value(values, index, o)
    return 0
