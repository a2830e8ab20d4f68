"""The pandas methods and attributes that are pure, and run as library calls."""

from __future__ import annotations

from tracelab.library.core.registry import words

# These give an object with the index of the one that they are called on.
KEEP_ROWS = words("""
    abs add assign astype between bfill clip copy cumcount cummax cummin cumprod cumsum diff div
    divide duplicated eq ffill fillna floordiv ge gt interpolate isin isna isnull le lt map mask mod
    mul multiply ne ngroup notna notnull pct_change pow radd rank rdiv rename replace rmul round
    rsub rtruediv shift sub subtract to_frame transform truediv where drop
""")

PURE = KEEP_ROWS | words("""
    agg aggregate all any argmax argmin autocorr corr count cov describe dot drop_duplicates dropna
    equals ewm expanding first groupby head idxmax idxmin join kurt last max mean median melt merge
    min nlargest nsmallest nunique prod quantile reindex resample reset_index rolling searchsorted
    select_dtypes sem set_index size skew sort_index sort_values std sum tail take to_numpy unique
    value_counts var item combine_first mode set_axis
""")

# On a frame, these give a row for each column.
SUMMARISE = words("corr count cov kurt max mean median min nunique prod sem skew std sum var")
SKIP_NAN = words("cummax cummin cumprod cumsum max mean min prod std sum var")

# Of these, `agg` and `transform` take the names of other methods.
TAKE_NAMES = frozenset({"agg", "aggregate", "transform"})

# They only move columns about, so they never call into the items of an object column.
STRUCTURAL = frozenset({"assign", "copy", "drop", "head", "tail", "rename", "to_frame", "setitem"})

# These give the memory of an object, where they can.
GIVE_MEMORY = words("asanyarray asarray to_numpy values")

# Objects that only hold their arguments until a method of theirs is called.
DEFERRED = words("""
    Rolling Expanding ExponentialMovingWindow Window DataFrameGroupBy SeriesGroupBy
    DatetimeIndexResampler _iLocIndexer _LocIndexer _iAtIndexer _AtIndexer DatetimeProperties
""")
WINDOWS = frozenset({"Rolling", "Expanding", "ExponentialMovingWindow", "Window"})

ATTRIBUTES = words("""
    at day dayofweek dayofyear dt empty hasnans hour iat iloc index loc minute month ndim quarter
    second size values weekday year
""")

# The methods of `Timestamp` and `Timedelta`.
OF_TIMES = words("day_name isoformat month_name normalize strftime total_seconds weekday")

# NumPy's functions that call the method of the same name, and those that see only the array.
NUMPY_PASSES_ON = words("argmax argmin cumsum max mean min prod sum")
NUMPY_UNPACKS = words("""
    average corrcoef diff dot interp median ones_like percentile polyfit quantile zeros_like
""")

FUNCTIONS = "DataFrame Series concat isna isnull merge notna notnull to_numeric"
