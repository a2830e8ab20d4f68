"""What is assumed of pandas, and how pandas 2 differs from pandas 3."""

from __future__ import annotations

import functools
import importlib
import sys

import numpy as np

from tracelab.assumptions import assumption, expect


@functools.cache
def is_pandas_2() -> bool:
    """There a column, a slice and sometimes a row are views that writes go through, and strings
    are objects. Rules for it hold whether or not copy-on-write has been turned on.
    """
    return bool(sys.modules["pandas"].__version__.startswith("2."))


def text_dtype() -> str:
    """That of strings, as it is spelled in a layout."""
    return "|O" if is_pandas_2() else "str"


@assumption(
    "pandas",
    "pandas objects are graph breaks",
    depends_on=lambda: sys.modules["pandas"].__version__,
)
def ASSUMED_PANDAS() -> None:
    pd = importlib.import_module("pandas")
    is_known = pd.__version__.startswith(("2.2.", "2.3.", "3."))
    expect(is_known, f"tracelab does not know pandas {pd.__version__}")
    frame = pd.DataFrame({"a": [1.5, 2.5], "b": [3, 4]})
    array, other = frame._get_column_array(1), frame["b"]
    is_own = type(array) is np.ndarray and np.shares_memory(array, other._values)
    expect(is_own and array.tolist() == [3, 4], "the array of a column is kept elsewhere")
    is_same = list(frame._mgr.get_dtypes()) == list(frame.dtypes)
    expect(is_same and not frame._mgr.is_single_block, "a frame describes its blocks differently")
    owners = frame.groupby("b").obj, other.rolling(1).obj
    expect(
        owners[0] is frame and owners[1] is other, "groups and windows keep their data elsewhere"
    )
    shown = frame.groupby("b")._obj_with_exclusions
    expect(list(shown.columns) == ["a"], "groups leave out their keys in another way")
    frame.iat[0, 1] = frame.iat[0, 1]
    frame._get_column_array(1)[1] = 9
    is_written = frame.iat[1, 1] == 9 and (is_pandas_2() or other.iat[1] == 4)
    expect(is_written, "writing an element does not give a column memory of its own")
