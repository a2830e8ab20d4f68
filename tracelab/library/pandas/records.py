"""A Series of a few numbers, as a callback returns to fill several columns. It is virtual."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracelab.graph.builder import Builder, Recipe
from tracelab.graph.ir import Value
from tracelab.graph.types import ObjectType
from tracelab.library.core import primitives
from tracelab.library.core.operands import Operand, class_of, dtype_of, require
from tracelab.library.pandas.layout import Note, SeriesLayout, index_layout, note_of, pandas, spell

Labels = tuple[str, ...] | None

_NUMBERS = (int, float, np.int64, np.float64)


def make_record(labels: Labels, *numbers: Any) -> Any:
    return pandas().Series(np.array(numbers), index=labels and list(labels), copy=False)


def record(builder: Builder, data: Any, index: Any) -> Value:
    """`pd.Series(data, index)` for a list or a dict. Outside a loop, pandas is quick enough."""
    labels = list(data) if type(data) is dict else index
    numbers = list(data.values()) if type(data) is dict else data
    require(builder.is_in_loop and (index is None or type(data) is list))
    require(numbers and all(class_of(each) in _NUMBERS for each in numbers))
    if labels is not None:
        require(type(labels) is list and len(labels) == len(numbers))
        require(all(type(label) is str for label in labels) and len(set(labels)) == len(labels))
    # The graph fails here for an int that is too large.
    given = [primitives.cast(builder, each, dtype_of(each)) for each in numbers]
    parts = (labels and tuple(labels), *given)
    return builder.virtual(Recipe(_looked_at, make_record, parts, pandas().Series))


def _looked_at(builder: Builder, labels: Labels, *numbers: Operand) -> Value:
    example = make_record(labels, *[class_of(each)(1) for each in numbers])
    layout = SeriesLayout(spell(example.dtype), None, index_layout(example.index))
    type_, args = ObjectType(pandas().Series, layout), (labels, *numbers)
    made = primitives.library_call(builder, make_record, args, type_, removable=True)
    made.note = note = Note(layout, made, len(numbers), likely_rows=labels)
    note.is_virtual = note.is_users = True
    note.read = lambda builder, _: primitives.as_array(builder, numbers)
    return made


def key_of(builder: Builder, operand: Operand) -> tuple[Labels, int, str] | None:
    """The labels, length and dtype of a record."""
    recipe = builder.recipes.get(operand) if type(operand) is Value else None
    if recipe is None or recipe.emit is not _looked_at:
        return None
    assert isinstance(operand, Value)
    return recipe.parts[0], len(recipe.parts) - 1, note_of(operand).layout.dtype
