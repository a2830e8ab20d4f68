"""Expressions of a given shape, whose values are whole numbers. Each can be followed by a dot.

An array expression of the shape `()` is a NumPy scalar.
"""

from tests.fuzz.loop_programs.shapes import ONE, Axis, flattened, inserted, lengths, replaced
from tests.fuzz.loop_programs.writer import Kinds, subscript

ARRAYS, NUMBERS = Kinds(), Kinds()

# Rounded, so that the last digits of the function do not show.
COSTLY = (
    *("np.rint(np.exp({} % 3))", "np.rint(3 * np.sin({}))", "np.rint(2 * np.tanh({}))"),
    *("np.rint(np.log1p(abs({} * 1.0)))", "np.floor(np.sqrt(abs({} * 1.0)))"),
)
LIGHT = (
    *("(-{})", "abs({})", "({} + 1)", "({} * 2)", "(1 - {})", "({} % 5)", "({} % 3 - 1)"),
    *("({} // 2)", "np.sign({})", "np.clip({}, -2, 3)", "np.maximum({}, 0)", "({} % 4 * 1) ** 2"),
)
PAIRS = (
    *("({} + {})", "({} + {})", "({} - {})", "({} - {})", "({} * {})", "({} * {})"),
    *("np.maximum({}, {})", "np.minimum({}, {})"),
)
# Some are the array itself or a view of it, depending on its layout or dtype.
COPIES = (
    *("{}.copy()", "{}.copy()", "np.array({})", "np.asarray({})", "np.ascontiguousarray({})"),
    *("{}.copy(order='F')", "{}.T.copy().T", "np.flip({})", "{}[...]", "(+{})", "{}.real"),
    *("{}.astype(A.dtype)", "{}.astype(A.dtype, copy=False)", "np.asarray({}, order='F')"),
)


def array(writer, shape, room=None):
    room = writer.room if room is None else room
    if room <= 0 or writer.chance(0.1):
        return leaf(writer, shape)
    return writer.write(ARRAYS, shape, room - 1)


def leaf(writer, shape):
    if text := writer.view(shape):
        return text
    long = [at for at, axis in enumerate(shape) if axis != ONE]
    if len(long) == 1:
        spread = subscript("None" if axis == ONE else ":" for axis in shape)
        return f"np.arange({shape[long[0]].length}, dtype=A.dtype){spread}"
    apart = writer.pick(long)
    alone = tuple(axis if at == apart else ONE for at, axis in enumerate(shape))
    return writer.pick(PAIRS).format(leaf(writer, replaced(shape, apart, ONE)), leaf(writer, alone))


def operand(writer, shape, room=None):
    """Something that broadcasts to the shape."""
    room = writer.room if room is None else room
    if not shape or writer.chance(0.2):
        return number(writer, room)
    return array(writer, narrowed(writer, shape) if writer.chance(0.4) else shape, room)


def narrowed(writer, shape):
    if len(shape) < 2:
        return shape
    place = writer.rng.randrange(len(shape))
    return replaced(shape, place, ONE) if place else shape[1:]


def mask(writer, shape, room=0):
    if writer.chance(0.6) and (named := writer.view(shape, writer.scope.masks)):
        return writer.pick(("{}", "{}", "{}", "(~{})")).format(named)
    if writer.chance(0.1):
        return f"({mask(writer, shape)} {writer.pick('&|^')} {mask(writer, shape)})"
    other = operand(writer, shape, 0) if writer.chance(0.3) else writer.pick("0012")
    return f"({array(writer, shape, room)} {writer.pick(('>', '>', '<', '!=', '=='))} {other})"


def positions(writer, shape, axis):
    """An array of positions along the axis, with repeats."""
    fitting = {name: (along,) for name, along in writer.scope.indexes.items() if along == axis}
    if writer.chance(0.6) and (given := writer.view(shape, fitting)):
        return writer.pick(("{}", "{}", "{}", "({} - 1)", "({} // 2)")).format(given)
    n = axis.length
    forms = [
        f"({leaf(writer, shape)}.astype(int) % {n})",
        f"({leaf(writer, shape)}.astype(int) % {n})",
        f"(-1 * {mask(writer, shape)})",
        f"np.full({lengths(shape)}, {writer.index(axis)})",
    ]
    if len(shape) == 1:
        forms.append(f"(np.arange({shape[0].length}) {writer.pick(('//', '*'))} 2 % {n})")
    if shape == (axis,):
        forms.append(f"np.argsort({leaf(writer, shape)}, kind='stable')")
    return writer.pick(forms)


def picking(writer, shape):
    """The shape of an array, and a subscript with arrays of integers that picks `shape` of it."""
    place = writer.rng.randrange(len(shape))
    if len(shape) < 3 and writer.chance(0.25):
        source = (writer.axis(), writer.axis()) if writer.chance(0.7) else (writer.axis(),)
        shapes = [shape, narrowed(writer, shape)]
        return source, subscript(map(positions, [writer] * 2, shapes, source))
    axis = shape[place] if writer.chance(0.6) else writer.axis()
    parts = [*[":"] * place, positions(writer, shape[place : place + 1], axis)]
    if len(shape) == 1 and writer.chance(0.2):
        other, at = writer.axis(), writer.pick((0, 1))
        return inserted((axis,), at, other), subscript(inserted(parts, at, writer.index(other)))
    return replaced(shape, place, axis), subscript(parts)


def whole(writer, text):
    """A float expression, as the kind of number that the program's arrays hold."""
    return f"{text}.astype(int)" if writer.integers else text


@ARRAYS(10)
def pair(writer, shape, room):
    operands = [array(writer, shape, room), operand(writer, shape, room)]
    writer.rng.shuffle(operands)
    return writer.pick(PAIRS).format(*operands)


@ARRAYS(0.7)
def division(writer, shape, room):
    """A zero raises a floating-point flag, and gives an infinity or a NaN."""
    sign = writer.pick(("//", "%", "//" if writer.integers else "/"))
    return f"({array(writer, shape, room)} {sign} {operand(writer, shape, room)})"


@ARRAYS(0.7)
def converted(writer, shape, room):
    dtype = writer.pick(("'i1'", "'i4'", "int", "bool", "'u2'" if writer.integers else "'f4'"))
    return f"({array(writer, shape, room)}.astype({dtype}) * 1)"


@ARRAYS(4)
def light(writer, shape, room):
    return f"({writer.pick(LIGHT).format(array(writer, shape, room))})"


@ARRAYS(2)
def costly(writer, shape, room):
    return whole(writer, writer.pick(COSTLY).format(array(writer, shape, room)))


@ARRAYS(3)
def costly_broadcast(writer, shape, room):
    if len(shape) < 2:
        return None
    factor = writer.pick((costly, costly, reduction))(writer, narrowed(writer, shape), 0)
    return factor and writer.pick(PAIRS).format(array(writer, shape, room), factor)


@ARRAYS(2)
def choice(writer, shape, room):
    if writer.chance(0.3):
        return f"({mask(writer, shape)} * {operand(writer, shape, room)} * 1)"
    arms = operand(writer, shape, room), array(writer, shape, room)
    return f"np.where({mask(writer, shape)}, {arms[0]}, {arms[1]})"


@ARRAYS(3)
def copied(writer, shape, room):
    return writer.pick(COPIES).format(array(writer, shape, room)) if shape else None


@ARRAYS(2)
def reshaped(writer, shape, room):
    if not shape:
        return None
    source = list(shape)
    writer.rng.shuffle(source)
    flat = (flattened(shape),)
    text = writer.view(flat) or array(writer, tuple(source), room)
    order = writer.pick(("", "", "", ", order='F'"))
    return f"{text}{writer.pick(('', '', '.T', '.ravel()'))}.reshape({lengths(shape)}{order})"


@ARRAYS(7)
def reduction(writer, shape, room):
    if len(shape) > 2:
        return None
    keep = ONE in shape
    place = shape.index(ONE) if keep else writer.rng.randint(0, len(shape))
    taken = [axis for axis in writer.axes if Axis(axis.whole) not in shape]
    axis = writer.pick(taken) if taken and writer.chance(0.8) else writer.axis()
    source = replaced(shape, place, axis) if keep else inserted(shape, place, axis)
    options = f"axis={place}{', keepdims=True' * keep}"
    if not shape and writer.chance(0.7):
        source, options = writer.shape(), ""
    room += writer.chance(0.4)
    if writer.chance(0.15):
        form = writer.pick(("{}.sum({})", "np.count_nonzero({}, {})", "({}.any({}) * 1)"))
        return writer.pick((form, "({}.all({}) * 1)")).format(mask(writer, source, room), options)
    form = writer.pick(("{}.sum({})",) * 7 + ("{}.max({})", "{}.min({})") * 2 + RARE_REDUCTIONS)
    text = form.format(array(writer, source, room), options)
    return whole(writer, text) if "mean" in form else text


RARE_REDUCTIONS = (
    *("{}.argmax({})", "{}.argmin({})", "np.floor({}.mean({}))", "np.sign({}).prod({})"),
)


@ARRAYS(2)
def masked_reduction(writer, shape, room):
    if len(shape) > 1:
        return None
    lead = (writer.axis(),) if shape else writer.shape()
    chosen = mask(writer, lead)
    text = f"{array(writer, (*lead, *shape), room)}[{chosen}]"
    if writer.chance(0.3):
        text = writer.pick(PAIRS).format(text, f"{leaf(writer, (*lead, *shape))}[{chosen}]")
    text += writer.pick(("", "", "", "[::-1].cumsum(axis=0)", "[1:]", "[:2]"))
    return text + writer.pick((".sum(axis=0)",) * 4 + (".max(axis=0)",))


@ARRAYS(3)
def gather(writer, shape, room):
    if not shape or ONE in shape:
        return None
    source, index = picking(writer, shape)
    return array(writer, source, room) + index


@ARRAYS(3)
def product(writer, shape, room):
    inner, split = writer.axis(), writer.rng.randint(0, 1) if len(shape) == 1 else len(shape) // 2
    if len(shape) == 3:
        left, right = (*shape[:2], inner), (inner, shape[2])
        return f"({array(writer, left, room)} @ {array(writer, right, 0)})"
    left, right = (*shape[:split], inner), (inner, *shape[split:])
    forms = ["({} @ {})", "({} @ {})", "np.dot({}, {})"]
    if len(shape) == 2:
        forms.append("np.einsum('ij,jk->ik', {}, {})")
        if writer.chance(0.3):
            left, right, forms = shape[:1], shape[1:], ["np.outer({}, {})"]
    return writer.pick(forms).format(array(writer, left, room), array(writer, right, 0))


@ARRAYS(3)
def along_an_axis(writer, shape, room):
    if not shape:
        return None
    forms = (
        *("np.cumsum({}, axis={})", "np.cumsum({}, axis={})", "np.sort({}, axis={})"),
        *("np.maximum.accumulate({}, axis={})", "np.roll({}, 1, axis={})", "np.flip({}, {})"),
        *("np.roll({}, k, axis={})", "np.roll({}, -1, axis={})"),
    )
    return writer.pick(forms).format(array(writer, shape, room), writer.rng.randrange(len(shape)))


@ARRAYS(1.5)
def joined(writer, shape, room):
    place = writer.rng.randrange(len(shape)) if shape else None
    if place is None or shape[place] == ONE:
        return None
    axis = shape[place]
    if axis.part == "less one":
        longer = replaced(shape, place, Axis(axis.whole))
        return f"np.diff({array(writer, longer, room)}, axis={place})"
    if axis.part != "all":
        return None
    parts = [Axis(axis.whole, "less one"), ONE]
    writer.rng.shuffle(parts)
    first, second = (array(writer, replaced(shape, place, part), room) for part in parts)
    return f"np.concatenate([{first}, {second}], axis={place})"


@ARRAYS(1.5)
def sliced(writer, shape, room):
    """A view of what is computed."""
    source = tuple(Axis(axis.whole) for axis in shape)
    if len(shape) < 2 and writer.chance(0.5):
        source = inserted(source, writer.rng.randint(0, len(shape)), writer.axis())
    source = tuple(axis for axis in source if axis != ONE)[:: writer.pick((1, 1, -1))]
    if not source:
        return None
    return writer.view(shape, {array(writer, source, room + 1): source})


@ARRAYS(2)
def library_call(writer, shape, room):
    """Some have native forms in a loop, and for others the kernel calls Python."""
    if len(shape) > 2:
        return None
    other, size = (writer.axis(),), lengths(shape)
    same, vector = array(writer, shape, room), leaf(writer, other)
    forms = [
        f"np.searchsorted(np.sort({vector}), {same})",
        f"(np.isin({same}, {vector}) * 1)",
        f"np.take({vector}, {same}.astype(int), mode='clip')",
        whole(writer, f"np.floor(np.median({array(writer, (*shape, *other), 0)}, axis=-1))"),
    ]
    if not shape:
        forms += [
            f"np.flatnonzero({mask(writer, writer.shape())}).sum()",
            f"np.nonzero({mask(writer, writer.shape())})[-1][:2].sum()",
            f"np.trace({leaf(writer, tuple(writer.axes))})",
            f"np.array([{number(writer)}, {same}, 2])[{writer.index(Axis('3'))}]",
            f"np.unique({vector}).sum()",
        ]
    else:
        forms += [
            f"np.broadcast_to({operand(writer, shape, room)}, {size})",
            f"np.stack([{same}, {leaf(writer, shape)}], axis=-1).{writer.pick(('sum', 'max'))}(-1)",
            f"np.repeat({same}, 2, axis=0)[{writer.pick(('1::2', f':{shape[0].length}'))}]",
            f"np.tile({same}, 2)[..., 1 : {shape[-1].length} + 1]",
            f"np.pad({same}, 1)[{', '.join(writer.pick(('2:', ':-2', '1:-1')) for _ in shape)}]",
            f"rng.integers(0, 4, {size})",
            f"rng.permutation({same})",
        ]
    if len(shape) == 1:
        windows = f"np.lib.stride_tricks.sliding_window_view(np.append({same}, 1), 2)"
        forms += [f"np.convolve({same}, {vector})[:{size}]", f"{windows}.sum(axis=1)"]
    return writer.pick(forms)


@ARRAYS(1)
def made(writer, shape, room):
    if not shape:
        return None
    forms = [
        f"np.zeros({lengths(shape)}, A.dtype)",
        f"np.full({lengths(shape)}, {number(writer, room)}, A.dtype)",
        f"np.ones_like({leaf(writer, shape)})",
        f"np.zeros_like({leaf(writer, shape)})",
    ]
    if len(shape) == 2:
        forms.append(f"np.{writer.pick(('triu', 'tril'))}({array(writer, shape, room)})")
    if len(shape) == 1:
        source, n = (writer.axis(),), shape[0].length
        bins = f"{positions(writer, source, shape[0])} % {n}"
        weighted = f"np.bincount({bins}, {array(writer, source, room)}, {n})"
        forms += [whole(writer, weighted), f"{leaf(writer, shape * 2)}.diagonal()"]
    return writer.pick(forms)


def number(writer, room=0):
    """A Python or NumPy number. It cannot be followed by a dot."""
    return writer.write(NUMBERS, room)


@NUMBERS(4)
def constant(writer, room):
    return writer.pick(("1", "1", "2", "3", "(-1)", "0"))


@NUMBERS(4)
def named_number(writer, room):
    return writer.pick([*writer.scope.numbers, *writer.scope.counters, "k", "(h % 5)"])


@NUMBERS(4)
def scalar(writer, room):
    text = array(writer, (), room)
    casts = ("int({})", "int({})" if writer.integers else "float({})")
    return writer.pick(("{}",) * 6 + casts).format(text)


@NUMBERS(1)
def arithmetic(writer, room):
    forms = ("({} + {})", "({} - {})", "({} * {})", "max({}, {})", "min({}, {})", "({} or {})")
    return writer.pick(forms).format(number(writer), number(writer)) if room else None


@NUMBERS(1)
def of_counters(writer, room):
    """What the back end reasons about as it does about an index."""
    i, j = (writer.pick([*writer.scope.counters, "k", "n", "h"]) for _ in "ij")
    forms = (f"({i} - {j})", f"({i} - 3) // 2", f"({i} * {j} - 1)", f"({i} - 2) % ({j} + 1)")
    return f"({writer.pick((*forms, f'{i} & 3', f'{i} >> 1', f'abs({i} - 2)', f'{i} > {j}'))} % 11)"


@NUMBERS(0.2)
def drawn(writer, room):
    return "rng.integers(5)"


@NUMBERS(0.3)
def from_container(writer, room):
    counter = writer.pick([*writer.scope.counters, "k"])
    indexed = (f"items[{counter} % len(items)]", f"table[{counter}][{writer.pick('01')}]")
    return writer.pick(("len(items)", "items[-1]", "len(seen)", *indexed))


def condition(writer):
    counter = writer.pick([*writer.scope.counters, "k"])
    forms = (
        lambda: f"{counter} % {writer.pick('234')} == {writer.pick('01')}",
        lambda: f"{counter} {writer.pick(('>', '==', '<'))} {writer.pick('1235')}",
        lambda: f"{leaf(writer, ())} > {writer.pick('012')}",
        lambda: f"{array(writer, (), 1)} {writer.pick('<>')} {number(writer)}",
        lambda: f"{mask(writer, writer.shape())}.{writer.pick(('any', 'all'))}()",
        lambda: f"{writer.pick(writer.scope.numbers)} % 2 == 0",
    )
    return writer.pick(forms)()
