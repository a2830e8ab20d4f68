"""Functions whose results are real if they can be, and complex otherwise."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.graph.types import ArrayType, Size, Type
from tracelab.library.core.library_calls import append_call, learn
from tracelab.library.core.operands import (
    BOOL,
    Either,
    Operand,
    Result,
    dtype_of,
    is_array,
    is_scalar,
    require,
    result_type,
    shape_of,
)
from tracelab.library.core.registry import Kind, original, rule


def real_or_complex(function: Callable[..., Any], *args: Any) -> tuple[Any, ...]:
    """Whether the results are real, whether they are complex, then each in both forms.

    It runs as a node of the graph. The form that does not apply holds zeros, and is never read.
    """
    result = function(*args)
    parts = result if isinstance(result, tuple) else (result,)
    is_complex = np.iscomplexobj(parts[0])
    forms = []
    for part in parts:
        dtype = part.real.dtype if is_complex else np.result_type(part.dtype, np.complex64)
        unused = np.zeros(part.shape, dtype)[()]
        forms += [unused, part] if is_complex else [part, unused]
    return not is_complex, is_complex, *forms


def _register(name: str, keeps_lengths: bool = True) -> None:
    @rule(name, kind=Kind.SHAPED if keeps_lengths else Kind.DATA, native=False)
    def either(builder: Builder, x: Operand, /) -> Result:
        function = original(name)
        require(is_array(x) or is_scalar(x) or not keeps_lengths)
        require(not keeps_lengths or dtype_of(x).char != "e")
        example = learn(name, function, (x,), {})[1]
        parts = example if isinstance(example, tuple) else (example,)
        require(all(part.dtype.char in "fdFD" for part in parts))
        types: list[Type] = [BOOL, BOOL]
        for part in parts:
            shape = shape_of(x)[: part.ndim] if keeps_lengths else (Size(),)
            dtypes = part.real.dtype, np.result_type(part.dtype, np.complex64)
            boxed = ArrayType if type(part) is np.ndarray else result_type
            types += [boxed(dtype, shape) for dtype in dtypes]
        values = append_call(builder, real_or_complex, (function, x), {}, types, unpack=True)
        choices = [Either(values[:2], values[i : i + 2]) for i in range(2, len(values), 2)]
        container: Any = type(example)
        return container(*choices) if isinstance(example, tuple) else choices[0]


for _name in ("eig", "eigvals"):
    _register(f"numpy.linalg.{_name}")
for _name in ("arccos", "arcsin", "arctanh", "log", "log10", "log2", "sqrt"):
    _register(f"numpy.lib.scimath.{_name}")
_register("numpy.real_if_close")
_register("numpy.roots", keeps_lengths=False)
