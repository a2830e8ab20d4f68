"""Builtin classes that the tracer treats specially."""

from __future__ import annotations

import collections
import enum
import functools
import types
from typing import Any

C_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)
C_FIELDS = (types.MemberDescriptorType, types.GetSetDescriptorType)
# Constants that a builtin can be given or give, though they are not literals.
INERT = (
    enum.Enum,
    types.EllipsisType,
    types.NotImplementedType,
    types.UnionType,
    types.GenericAlias,
    types.CodeType,
    frozenset,
)
# The layouts that the tracer can allocate, besides those of exceptions.
LAYOUTS: tuple[Any, ...] = (
    object,
    list,
    dict,
    set,
    collections.deque,
    collections.OrderedDict,
    collections.defaultdict,
    functools.partial,
    types.SimpleNamespace,
    property,
    classmethod,
    staticmethod,
)
# A deque's field that only its constructor can set.
MAX_LENGTH = vars(collections.deque)["maxlen"]
# A property keeps the name that this method gives it, for its error messages.
PROPERTY_NAME = vars(property)["__set_name__"]
# The field for the docstring that a property was given, which this method's copies keep. Without
# one, each takes that of its getter.
GIVEN_DOC = "getter"
