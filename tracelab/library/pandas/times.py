"""Comparisons and differences of virtual dates, as arithmetic on their ticks."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from tracelab.graph.builder import Builder, Recipe
from tracelab.graph.ir import Value
from tracelab.graph.types import ObjectType
from tracelab.library.core import primitives
from tracelab.library.core.operands import Decline, Operand, class_of, require
from tracelab.library.pandas import cells
from tracelab.library.pandas.layout import pandas
from tracelab.library.pandas.tables import Cells
from tracelab.library.python.scalars import python

_COMPARING = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)


def operate(builder: Builder, function: Any, *dates: Operand) -> Operand:
    require((function in _COMPARING or function is operator.sub) and len(dates) == 2)
    require(all(class_of(date) is pandas().Timestamp for date in dates))
    origins = list(filter(None, [cells.origin(builder, date) for date in dates]))
    dtypes = {cells.layout_of(table).dtype for table, _ in origins}
    require(len(origins) == 2 and len(dtypes) == 1)
    ticks = [
        primitives.load(builder, cells.array(builder, Cells.ticks, cells.INT64, table), position)
        for table, position in origins
    ]
    result = python(builder, function, *[cells.as_python(builder, each) for each in ticks])
    if function is not operator.sub:
        return result
    unit = dtypes.pop().partition("[")[2].rstrip("]").partition(",")[0]
    parts = (primitives.cast(builder, result, cells.INT64), unit)
    return builder.virtual(Recipe(_looked_at, make_duration, parts, pandas().Timedelta))


def make_duration(ticks: Any, unit: Any) -> Any:
    return pandas().Timedelta(np.timedelta64(ticks, unit))


def _looked_at(builder: Builder, *parts: Operand) -> Value:
    type_ = ObjectType(pandas().Timedelta)
    return primitives.library_call(builder, make_duration, parts, type_, removable=True)


def days(builder: Builder, duration: Value) -> Operand:
    recipe = builder.recipes.get(duration)
    if recipe is None or recipe.emit is not _looked_at:
        raise Decline
    ticks, unit = recipe.parts
    in_a_day = int(np.timedelta64(1, "D") // np.timedelta64(1, unit))
    return python(builder, operator.floordiv, cells.as_python(builder, ticks), in_a_day)
