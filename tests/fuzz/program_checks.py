"""Runs a generated program plainly and compiled, and compares all that can be observed."""

import contextlib
import gc
import io
import re
import traceback
import types
import warnings

import numpy as np

import tracelab
from tracelab.breaks import Unsupported
from tracelab.cpython.decode import decode
from tracelab.tracer.state import break_kinds, hooks

FILE = "<generated>"
_FLOAT = re.compile(r"\d+\.\d+(e[-+]\d+)?")

# The same types with other data, so that cached graphs take other paths; then other types.
CALLS = (
    ([1.0, -2.0, 3.0, 0.5], [0.0, 1.0, -1.0, 2.0], 2, 1.5),
    ([-1.0, 2.0, -3.0, 0.0], [4.0, 0.5, 0.25, -2.0], 2, -0.5),
    ([0.5, 0.25, 8.0, -1.0], None, 3, 0.0),
    ([2.0, 1.0, 0.0, 1.0], [-1.0, -1.0, 3.0, 2.0], 1, 2),
)


def arguments(module, first, second, count, level):
    a0 = np.array(first)
    a1 = a0 if second is None else np.array(second)
    box = module["Box"](count, 0.75, np.array(first) + 1)
    return a0, a1, count, level, [0.5, level, 2.0, -1.0], {"n": 1, "x": 2.5, "y": level}, box


class Describer:
    """Turns values into comparable data that shows types, sharing and every bit of a float."""

    def __init__(self):
        self.seen = []

    def __call__(self, value):
        if isinstance(value, tuple):
            return tuple(map(self, value))
        if isinstance(value, int | float | str | type | np.generic | None):
            return f"{type(value).__name__} {value!r}"
        for number, earlier in enumerate(self.seen):
            if earlier is value:
                return f"object {number}"
        self.seen.append(value)
        return type(value).__name__, self.content(value)

    def content(self, value):
        match value:
            case np.ndarray():
                arrays = [each for each in self.seen[:-1] if isinstance(each, np.ndarray)]
                sharing = [at for at, each in enumerate(arrays) if np.shares_memory(each, value)]
                return str(value.dtype), value.strides, repr(value.tolist()), sharing
            case list():
                return [self(item) for item in value]
            case dict():
                return [self(item) for item in value.items()]
            case BaseException():
                entries = traceback.extract_tb(value.__traceback__)
                places = [(each.name, each.lineno) for each in entries if each.filename == FILE]
                return str(value), places, self(value.__context__)
            case types.FunctionType():
                return self(attempt(value))
            case types.GeneratorType():
                return self(attempt(list, value))
        return self(vars(value))


def attempt(function, *args):
    try:
        return function(*args)
    except tracelab.TracelabError:
        raise
    except Exception as error:
        return error


def observe(code, wrap, calls):
    module = {"__name__": "generated"}
    exec(code, module)
    main = wrap(module["main"])
    observed = []
    for call in calls:
        given = arguments(module, *call)
        with (
            contextlib.redirect_stdout(io.StringIO()) as printed,
            warnings.catch_warnings(record=True) as warned,
        ):
            warnings.simplefilter("always")
            result = attempt(main, *given)
            describe = Describer()
            seen = {"warnings": [(str(each.message), each.lineno) for each in warned]}
            seen["arguments"], seen["result"] = describe(given), describe(result)
            for name in ("COUNT", "LEVEL", "FIELD", "log"):
                seen[name] = describe(module.get(name))
            seen["printed"] = printed.getvalue()
            # Suspended generators run their `finally` now, and not during the next call.
            del result, describe
            module["log"].clear()
            gc.collect(0)
        observed.append(seen)
    return observed


def instructions_of(code):
    yield from decode(code).instructions
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from instructions_of(constant)


def instructions_at(code, fractions):
    functions = [each for each in code.co_consts if fractions and isinstance(each, types.CodeType)]
    candidates = [each for function in functions for each in instructions_of(function)]
    return [candidates[-1 - int(at * (len(candidates) - 1))] for at in fractions]


@contextlib.contextmanager
def breaking_at(chosen):
    def force(_tracer, _frame, instruction):
        if id(instruction) in identities:
            raise Unsupported(break_kinds.EXPLICIT)

    identities = set(map(id, chosen))
    hooks.before_instruction.append(force)
    try:
        yield
    finally:
        hooks.before_instruction.remove(force)


def check_program(source, breaks, calls=CALLS, backend="eager", prepare=lambda compiled: None):
    """`breaks` pick instructions of the program, as fractions of its length."""

    def compile_main(main):
        prepare(compiled := tracelab.jit(main, backend=backend))
        return compiled

    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        code = compile(source, FILE, "exec")
    # A collection in the middle of a call would finish abandoned generators at a random moment.
    gc.disable()
    try:
        want = observe(code, lambda main: main, calls)
        with breaking_at(instructions_at(code, breaks)):
            got = observe(code, compile_main, calls)
    finally:
        gc.enable()
    for number, (plain, compiled) in enumerate(zip(want, got, strict=True)):
        if backend != "eager":
            plain, compiled = (_without_what_kernels_change(each) for each in (plain, compiled))
        for aspect, expected in plain.items():
            assert compiled[aspect] == expected, (
                f"call {number}, {aspect}:\nwant {expected}\ngot  {compiled[aspect]}"
            )


def _without_what_kernels_change(seen):
    """That is the last digits of products, and the wording of floating-point warnings."""

    def rounded(number):
        return f"{float(number[0]):.11g}"

    kept = {aspect: repr(value) for aspect, value in seen.items() if aspect != "warnings"}
    return {aspect: _FLOAT.sub(rounded, text) for aspect, text in kept.items()}
