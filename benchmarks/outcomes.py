"""What a call returned, changed and printed, and whether two calls agree."""

import inspect

import numpy as np


def flatten(value, path):
    """The arrays, numbers and strings in a value, each with the path to it."""
    if isinstance(value, np.ndarray | np.generic | int | float | complex | str | None):
        yield path, value
    elif isinstance(value, tuple | list):
        for position, item in enumerate(value):
            yield from flatten(item, f"{path}[{position}]")
    elif hasattr(value, "index") and hasattr(value, "columns"):
        columns = {name: column.to_numpy() for name, column in value.items()}
        yield from flatten({"index": value.index.to_numpy(), "columns": columns}, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from flatten(item, f"{path}.{key}")
    elif inspect.isfunction(value):
        yield from flatten(inspect.getclosurevars(value).nonlocals, path)
    else:
        yield from flatten(vars(value), path)


def outcome(result, args, printed):
    return dict([*flatten(result, "result"), *flatten(args, "args"), ("printed", printed)])


def difference(expected, actual):
    """How `actual` is wrong, or an empty string if it is right."""
    if list(expected) != list(actual):
        return "another structure"
    for path, wanted in expected.items():
        if problem := _compare(np.asarray(wanted), np.asarray(actual[path])):
            return f"{path}: {problem}"
    return ""


def _compare(wanted, got):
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
    wide = np.result_type(wanted.dtype, np.float64)
    wanted, got = wanted[finite].astype(wide), got[finite].astype(wide)
    # Scaled first, since the norm of large values overflows.
    scale = np.abs(wanted).max(initial=0) or 1
    error = np.linalg.norm((got - wanted) / scale) / max(np.linalg.norm(wanted / scale), 1)
    return "" if error <= tolerance else f"relative error {error:.1e}"
