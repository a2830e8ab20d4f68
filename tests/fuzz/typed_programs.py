"""Programs that mix dtypes and awkward constants: `python -m tests.fuzz.typed_programs 0 1000`.

They use only operations that are exactly rounded, so each bit must be NumPy's. A kernel passes
values on without storing them, and must still round and wrap them as the store would.
"""

import contextlib
import random
import re
import sys
import warnings

import numpy as np

import tracelab
from tests.fuzz import hooks

DTYPES = ("bool_", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
DTYPES += ("float32", "float64") * 4
CONSTANTS = ("0", "1", "2", "3", "(-1)", "(-7)", "127", "200", "255", "65535", "16777217", "True")
CONSTANTS += ("2**31", "2**53 + 1", "0.1", "0.5", "1.0", "(-0.0)", "(-2.7)", "1e-3", "300.7")
BINARY = ("+", "-", "*") * 3 + ("/", "//", "%", "&", "|", "^", "<<", ">>", "<", "==", ">=", "!=")

# Each `$letter` stands for: an Array, a Number, Either, a Constant, a Dtype, an Operator, a
# Variable that holds an array, a Scalar variable, or an Index.
FORMS = {
    "A": (
        *("($A $O $E)", "($E $O $A)", "$A.astype($D)") * 4,
        *("np.full(n, $N, $D)", "np.full(n, $C, $D)", "np.full_like($A, $N)", "np.ones(n, $D)"),
        *("np.zeros(n, $D)", "np.arange(n, dtype=$D)", "(-$A)", "(~$A)", "abs($A)", "($A ** 2)"),
        *("np.where($A, $E, $E)", "np.minimum($A, $E)", "np.maximum($E, $A)", "np.sign($A)"),
        *("np.floor($A)", "np.rint($A)", "np.sqrt(abs($A))", "np.clip($A, $C, $C)", "$A[::-1]"),
        *("np.cumsum($A)", "np.cumsum($A, dtype=$D)", "np.add($A, $E, dtype=$D)", "np.roll($A, 1)"),
        *("np.concatenate([$A[:1], $A[1:]])", "np.array([$N, $N, $N], $D)[np.arange(n) % 3]"),
    ),
    "N": (
        *("($N $O $N)", "$D($N)", "$A[$I]") * 3,
        *("int($N)", "float($N)", "bool($N)", "$A[$I].item()", "(-$N)", "abs($N)", "max($N, $N)"),
        *(
            "($A.max() + 0)",
            "($A.min() + 0)",
            "$A.argmax()",
            "$A.any()",
            "$A.astype(np.int16).sum()",
        ),
        "($N if $N > $N else $N)",
    ),
}
STATEMENTS = (
    *("$V = $A", "$S = $N") * 3,
    *("$V[:] = $E", "$V[:] = $C", "$V[$I] = $N", "$V[$I] += $N", "$V[1:] = $A[:-1]", "$V.fill($N)"),
    *("$V += $E", "$V *= $E", "$V -= $E", "$V[$A > $C] = $N", "np.multiply($A, $E, out=$V)"),
    *("$S += $N", "np.add.at($V, np.arange(n) // 2, $E)", "$V[np.arange(n)[::-1]] = $E"),
)
ARRAYS, SCALARS = "abc", "kxs"


def _fill(rng, form, depth, indexes):
    def part(match):
        kind = rng.choice("AN") if match[1] == "E" else match[1]
        if kind in FORMS and rng.random() < depth / 3:
            return _fill(rng, rng.choice(FORMS[kind]), depth - 1, indexes)
        kind = {"A": "V", "N": rng.choice("CS")}.get(kind, kind)
        choices = {
            "C": CONSTANTS,
            "D": DTYPES,
            "O": BINARY,
            "V": ARRAYS,
            "S": SCALARS,
            "I": indexes,
        }
        return {"D": "np.{}", "C": "({})"}.get(kind, "{}").format(rng.choice(choices[kind]))

    return re.sub(r"\$(\w)", part, form)


def _function(lines):
    body = ["n = len(a)", *lines, "return a, b, c, k, x, s"]
    source = "\n    ".join(["def f(a, b, c, k, x, s):", *body])
    exec(source, namespace := {"np": np})
    return namespace["f"], source


def _arguments(seed, call):
    rng, data = random.Random(seed), np.random.default_rng([seed, call])
    length = rng.choice((3, 5, 40))

    def array(dtype):
        numbers = data.integers(-130, 260, length)
        if dtype.startswith("float"):
            return (numbers / 7).astype(dtype)
        return (numbers % 2 if dtype == "bool_" else numbers).astype(dtype)

    arrays = [array(rng.choice(DTYPES)) for _ in range(4)]
    return [*arrays[:3], 3 - 4 * call, 0.3 + call, arrays[3][0]]


def _bits(function, seed):
    """The results and arguments of three calls, in a form that tells the zeros apart."""
    seen = []
    for call in range(3):
        given = _arguments(seed, call)
        for value in (*function(*given), *given[:3]):
            seen.append((type(value), np.asarray(value).dtype, repr(np.asarray(value).tolist())))
    return seen


def _is_quiet(lines, seed):
    """Whether NumPy gets through. What it warns of, such as a cast of a NaN, is not defined."""
    try:
        with warnings.catch_warnings(action="error"):
            return all("nan" not in text for *_, text in _bits(_function(lines)[0], seed))
    except (ArithmeticError, TypeError, ValueError, Warning, MemoryError):
        return False


def _program(seed):
    rng, lines = random.Random(seed), []
    for header in rng.choices(("if True:", "for i in range(n):"), (2, 1), k=2):
        lines += [header, "    pass"]
        indexes = ("0", "-1", "1", *["i"] * 3 * header.startswith("for"))
        for _ in range(rng.randint(1, 4)):
            tries = (f"    {_fill(rng, rng.choice(STATEMENTS), 3, indexes)}" for _ in range(20))
            lines += [next((each for each in tries if _is_quiet([*lines, each], seed)), "")]
    return lines


def _difference(lines, seed, reached):
    plain, _ = _function(lines)
    with contextlib.ExitStack() as stack:
        seen = stack.enter_context(hooks.watching())
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        if seed % 10:
            stack.enter_context(hooks.unoptimised())
        compiled = tracelab.jit(plain, backend=hooks.native_backend(seen, always=True))
        try:
            pairs = list(zip(_bits(plain, seed), _bits(compiled, seed), strict=True))
        except Exception as error:
            return repr(error)
    reached.update(seen)
    return next((f"want {want}\ngot  {got}" for want, got in pairs if want != got), "")


def check(seed, reached):
    """How the seed's program differs from NumPy, with as few of its lines as show that."""
    lines = _program(seed)
    if not _difference(lines, seed, reached):
        return ""
    for place in reversed(range(len(lines))):
        fewer = lines[:place] + lines[place + 1 :]
        is_removable = lines[place].startswith(" ") and lines[place].strip() != "pass"
        if is_removable and _is_quiet(fewer, seed) and _difference(fewer, seed, set()):
            lines = fewer
    kinds = [np.asarray(each).dtype.name for each in _arguments(seed, 0)]
    return f"Seed {seed}: {kinds}\n{_function(lines)[1]}\n{_difference(lines, seed, set())}"


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    shown = filter(None, (check(seed, set()) for seed in range(first, first + count)))
    differ = len([print(each, end="\n\n", flush=True) for each in shown])
    print(f"{count} programs, {differ} differ")
    sys.exit(bool(differ))
