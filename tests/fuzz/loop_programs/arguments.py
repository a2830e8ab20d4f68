"""The calls of a program: sizes, layouts and aliasing, and the arguments that they stand for."""

import zlib
from dataclasses import dataclass, field, replace

import numpy as np

SHAPES = {"A": "nm", "B": "nm", "C": "mn", "T": "dnm", "x": "n", "z": "n", "y": "m", "w": "m"}
POSITIONS = {"p": "n", "q": "m"}
LAYOUTS = (
    *("F", "F", "F", "strided", "reversed", "padded", "padded F") * 2,
    *("read-only", "unaligned", "repeated", "rotated"),
)
# Each argument may be one of these, where that has its shape. `shifted` overlaps what it is given.
ALIASES = {
    "B": ("A", "A", "A[::-1]", "A[:, ::-1]", "A[...]", "A.T", "shifted(A)", "shifted(A)"),
    "C": ("A.T", "A", "B.T[::-1]", "A.reshape(A.shape[::-1])"),
    "x": ("A[:, 0]", "A[::-1, -1]", "B[:, -1]", "A[0]"),
    "y": ("A[0]", "A[-1, ::-1]", "B[-1]", "x", "x[::-1]"),
    "z": ("x", "x[::-1]", "shifted(x)", "A[:, -1]"),
    "w": ("y", "y[::-1]", "shifted(y)", "x"),
    "q": ("p",),
}
OTHERS = {
    "k": lambda call: call.k,
    "steps": lambda call: call.steps,
    "seeds": lambda call: np.array([call.data % 7 * 1234]),
    "items": lambda call: [(call.data + at * at) % 7 for at in range(40 if call.steps % 3 else 4)],
    "table": lambda call: [[call.data % 5 + at, at % 3] for at in range(36)],
    "seen": lambda call: {call.data % 5, 2, 11},
    "rng": lambda call: np.random.default_rng(call.data),
}
SMALL = (2, 3, 3, 4, 5, 5, 6, 7, 8, 9, 11, 12, 17, 20, 35)
# Past the sizes at which the shipped back end starts to use tiles, sweeps and threads.
LARGE = ((130, 130), (250, 250), (256, 256), (140, 450), (300, 210), (4100, 16), (5, 9000))


@dataclass(frozen=True)
class Call:
    n: int
    m: int
    d: int = 2
    k: int = 1
    steps: int = 3
    data: int = 0  # The seed of the elements.
    dtype: str = "f8"
    dtypes: dict[str, str] = field(default_factory=dict)  # Of the arrays that have another.
    layouts: dict[str, str] = field(default_factory=dict)  # Of those that are not in C order.
    aliases: dict[str, str] = field(default_factory=dict)


def draw_calls(rng, names, square, dtype, large):
    """Each has other data. The third has other sizes, layouts or aliasing too."""
    arrays = [name for name in SHAPES if name in names]

    def resized(call):
        if large and rng.random() < 0.8:
            n, m = rng.choice([size for size in LARGE if size[0] == size[1] or not square])
        else:
            n, m = (rng.choice((0, 1, 1) if rng.random() < 0.08 else SMALL) for _ in "nm")
        m = n if square or (rng.random() < 0.3 and n < 300) else m
        steps = rng.choice((0, 1, 2, 3, 4, 5, 9, 9, 10, 18))
        return replace(call, n=n, m=m, d=rng.randint(1, 4), k=rng.randint(-1, 4), steps=steps)

    def laid_out(call):
        same = rng.random() < 0.3
        layouts = {name: "F" if same else rng.choice(LAYOUTS) for name in [*arrays, *POSITIONS]}
        kept = {name: x for name, x in layouts.items() if same or rng.random() < 0.4}
        return replace(call, layouts=kept)

    def aliased(call):
        chosen = [name for name in ALIASES if name in names and rng.random() < 0.5]
        return replace(call, aliases={name: rng.choice(ALIASES[name]) for name in chosen})

    call = resized(Call(0, 0, dtype=dtype))
    if arrays and rng.random() < 0.12:
        call = replace(
            call, dtypes={rng.choice(arrays): rng.choice(("f4", "i8", "i4", "i1", "u1", "?"))}
        )
    for change in (laid_out, aliased):
        call = change(call) if rng.random() < 0.25 else call
    calls = [call, call]
    for _ in range(1 + (rng.random() < 0.15)):
        for change in rng.choices((resized, laid_out, aliased), (2, 1, 1), k=2):
            call = change(call)
        calls.append(call)
    if rng.random() < 0.3:
        calls.append(calls[0])
    return tuple(replace(call, data=rng.randrange(1000)) for call in calls)


def arguments(call, names):
    """The named arguments, and all the memory that they are views of."""
    memory, made = [], {}

    def shifted(array):
        start = array.ctypes.data - array.base.ctypes.data + array.itemsize
        return np.ndarray(array.shape, array.dtype, array.base, start, array.strides)

    def array_named(name):
        if name not in made:
            made[name] = make(name)
        return made[name]

    def make(name):
        shape = tuple(getattr(call, axis) for axis in (SHAPES | POSITIONS)[name])
        if (alias := call.aliases.get(name)) and 0 not in (call.n, call.m):
            code = compile(alias, "<alias>", "eval")
            others = {x: array_named(x) for x in code.co_names if x in SHAPES | POSITIONS}
            if (found := eval(code, {"shifted": shifted, **others})).shape == shape:
                return found
        rng = np.random.default_rng([call.data, zlib.crc32(name.encode())])
        dtype = "i8" if name in POSITIONS else call.dtypes.get(name, call.dtype)
        array = _laid_out(shape, np.dtype(dtype), call.layouts.get(name, "C"))
        memory.append(array.base)
        low, high = (0, max(shape[0], 1)) if name in POSITIONS else (-3, 5)
        array[...] = rng.integers(low, high, shape, np.int16)
        if dtype == "c16":
            array.imag = rng.integers(low, high, shape, np.int16)
        array.flags.writeable = call.layouts.get(name) not in ("read-only", "repeated")
        return array

    return [OTHERS[name](call) if name in OTHERS else array_named(name) for name in names], memory


def _laid_out(shape, dtype, layout):
    """An array inside a larger one, so that a write past its ends is seen."""
    axes = range(len(shape))[:: 1 if layout.endswith("F") else -1]
    if layout == "rotated":
        axes = [*axes[1:], axes[0]]
    strides, reach = [0] * len(shape), dtype.itemsize * (2 if layout == "strided" else 1)
    for axis in axes:
        strides[axis] = reach
        reach *= max(shape[axis], 1) + 3 * layout.startswith("padded")
    strides[0] *= layout != "repeated"
    memory = np.zeros(reach + 128, np.uint8)
    array = np.ndarray(shape, dtype, memory, 64 + (layout == "unaligned"), strides)
    return np.flip(array) if layout == "reversed" else array
