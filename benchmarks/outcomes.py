"""What a call returned, changed and printed, and whether two calls agree."""

import inspect

import numpy as np

# Any compiler rounds differently, and a chaotic kernel magnifies that. So a result may also be off
# by as much as so many ulps in the arguments move NumPy's own, up to a multiple of the tolerance.
ULPS = 10
MOST_WIDENING = 100


def flatten(value, path):
    """The arrays, numbers and strings in a value, each with the path to it."""
    if isinstance(value, np.ndarray | np.generic | int | float | complex | str | bytes | None):
        yield path, value
    elif isinstance(value, tuple | list):
        for position, item in enumerate(value):
            yield from flatten(item, f"{path}[{position}]")
    elif hasattr(value, "index") and hasattr(value, "columns"):
        columns = {name: column.to_numpy() for name, column in value.items()}
        yield from flatten({"index": value.index.to_numpy(), "columns": columns}, path)
    elif hasattr(value, "index") and hasattr(value, "to_frame"):
        yield from flatten(value.to_frame(), path)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from flatten(item, f"{path}.{key}")
    elif isinstance(value, np.random.Generator):
        yield from flatten(value.bit_generator.state, path)
    elif inspect.isfunction(value):
        yield from flatten(inspect.getclosurevars(value).nonlocals, path)
    elif not (inspect.isclass(value) or inspect.isroutine(value) or inspect.ismodule(value)):
        yield from flatten(vars(value), path)


def outcome(result, args, printed):
    return dict([*flatten(result, "result"), *flatten(args, "args"), ("printed", printed)])


def difference(expected, actual, sensitivity=None, least_tolerance=0):
    """How `actual` is wrong, or an empty string if it is right."""
    if list(expected) != list(actual):
        return "another structure"
    for path, wanted in expected.items():
        moved = (sensitivity or {}).get(path, 0)
        if problem := _compare(
            np.asarray(wanted), np.asarray(actual[path]), moved, least_tolerance
        ):
            return f"{path}: {problem}"
    return ""


def nudge(args):
    """Move the middle element of each array of floats by one ulp, in place."""
    for _, array in flatten(args, "args"):
        if isinstance(array, np.ndarray) and array.dtype.kind == "f" and array.size:
            middle = array.size // 2
            if array.flags.writeable:
                array.flat[middle] = np.nextafter(array.flat[middle], array.dtype.type(np.inf))
    return args


def sensitivity(expected, nudged):
    """By path, how far the floats of an outcome moved when the arguments were nudged."""
    pairs = {path: (np.asarray(expected[path]), np.asarray(nudged.get(path))) for path in expected}
    return {
        path: error
        for path, (wanted, moved) in pairs.items()
        if wanted.dtype.kind in "fc" and (wanted.shape, wanted.dtype) == (moved.shape, moved.dtype)
        if np.isfinite(error := _error(wanted, moved))
    }


def _compare(wanted, got, moved, least_tolerance):
    if wanted.shape != got.shape:
        return f"shape {got.shape}, not {wanted.shape}"
    if wanted.dtype != got.dtype:
        return f"dtype {got.dtype}, not {wanted.dtype}"
    if wanted.dtype.kind not in "fc":
        return "" if np.array_equal(wanted, got) else "other values"
    finite = np.isfinite(wanted)
    if not np.array_equal(wanted[~finite], got[~finite], equal_nan=True):
        return "other NaNs or infinities"
    tolerance = 1e-8 if np.finfo(wanted.dtype).bits >= 64 else 1e-4
    tolerance = min(max(tolerance, ULPS * moved), MOST_WIDENING * tolerance)
    error = _error(wanted, got)
    return "" if error <= max(tolerance, least_tolerance) else f"relative error {error:.1e}"


def _error(wanted, got):
    finite, wide = np.isfinite(wanted), np.result_type(wanted.dtype, np.float64)
    wanted, got = wanted[finite].astype(wide), got[finite].astype(wide)
    # Scaled first, since the norm of large values overflows.
    scale = np.abs(wanted).max(initial=0) or 1
    return float(np.linalg.norm((got - wanted) / scale) / max(np.linalg.norm(wanted / scale), 1))
