"""Structural patterns."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

from tracelab.cpython import instructions as ops
from tracelab.guards.wording import class_name
from tracelab.tracer.heap import (
    exceptions,
    keys,
    numeric,
    objects,
)
from tracelab.tracer.inputs.guarded_values import flags_of, is_immutable_class
from tracelab.tracer.protocols import calls, folding, iteration, operators
from tracelab.tracer.state.path import Frame
from tracelab.tracer.state.registry import Result, handles
from tracelab.tracer.state.values import (
    NONE,
    Const,
    Tuple,
    Var,
    boolean,
    is_none,
)
from tracelab.tracer.support import polyfills

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

_FLAGS = {"sequence": 1 << 5, "mapping": 1 << 6}
_MATCHES_SELF = 1 << 22


def _flags(tracer: Tracer, cls: Var) -> int:
    real = [entry.value for entry in objects.mro(tracer, cls) if isinstance(entry, Const)]
    # Registering a class as a sequence or a mapping changes its flags.
    for each in real:
        if not is_immutable_class(each):
            label, mask = f"the patterns that {class_name(each)} matches", sum(_FLAGS.values())
            value = flags_of(each) & mask
            tracer.outside.measure("{0}.__flags__ & {1}", each, mask, label=label, value=value)
    if isinstance(cls, Const):
        return int(flags_of(cls.value))
    inherited = [flags_of(base) & (sum(_FLAGS.values()) | _MATCHES_SELF) for base in real]
    return next((flags for flags in inherited if flags), 0)


@handles(ops.MatchKind)
def match_kind(tracer: Tracer, frame: Frame, op: ops.MatchKind) -> Result:
    subject = frame.stack[-1]
    if op.kind == "length":
        return operators.length(tracer, tracer.resolve(subject))
    return boolean(_flags(tracer, objects.type_of(tracer, subject)) & _FLAGS[op.kind])


@handles(ops.MatchKeys)
def match_keys(tracer: Tracer, frame: Frame, op: ops.MatchKeys) -> Frame:
    subject, wanted = frame.stack[-2:]
    names = [keys.key_of(tracer, key) for key in iteration.items_now(tracer, wanted)]
    for index, name in enumerate(names):
        if name in set(names[:index]):
            *earlier, repeated = iteration.items_now(tracer, wanted)[: index + 1]
            return calls.helper(tracer, polyfills.repeat_key, subject, Tuple(earlier), repeated)
    return calls.helper(tracer, polyfills.match_keys, subject, wanted)


@handles(ops.MatchClass)
def match_class(tracer: Tracer, frame: Frame, op: ops.MatchClass) -> Result:
    subject, cls, keywords = frame.pop(3)
    cls = tracer.resolve(cls)
    if not objects.is_class(cls):
        what = "a class pattern without a class"
        raise exceptions.by_example(tracer, what, lambda value: _match(None, value, 0, []), cls)
    if not operators.truth_now(
        tracer, tracer.now(calls.call(tracer, Const(isinstance), [subject, cls]))
    ):
        return NONE
    positional: list[Var] = []
    itself: list[Var] = []
    declared = None
    if op.count:
        declared = objects.lookup(tracer, cls, "__match_args__")
        declared = declared and tracer.resolve(declared)
        if isinstance(declared, Tuple) and declared.detail is None:
            positional = list(declared.parts[: op.count])
        elif declared is None and _flags(tracer, cls) & _MATCHES_SELF:
            itself = [subject]
    names = [
        numeric.concrete(tracer, name)
        for name in (*positional, *iteration.items_now(tracer, keywords))
    ]
    # CPython fetches attributes up to the first bad name, and one that is missing is no match.
    bad = next(
        (n for n, name in enumerate(names) if type(name) is not str or name in names[:n]), -1
    )
    fits = len(positional) + len(itself) == op.count
    good = names if bad < 0 else names[:bad]
    fetch = calls.helper(
        tracer, polyfills.match_attributes, subject, Tuple(map(Const, good)), Tuple(itself)
    )
    if fits and bad < 0:
        return fetch
    if fits and is_none(tracer.resolve(tracer.now(fetch))):
        return NONE
    raise _misfit(tracer, cls, declared, op.count, names[len(positional) :])


def _misfit(
    tracer: Tracer, cls: Var, declared: Var | None, count: int, keywords: list[str]
) -> Exception:
    what = "a class pattern that does not fit its class"
    namespace: dict[str, Any] = {"__getattr__": lambda *_: None}
    try:
        if declared is not None:
            namespace["__match_args__"] = folding.Plain(tracer, specialise=True)(declared)
    except objects.NotPlain:
        return exceptions.unmodelled(tracer, what)
    base = int if _flags(tracer, cls) & _MATCHES_SELF else object
    example = exceptions.namesake(tracer, cls, base, namespace)
    return exceptions.provoked(
        tracer, what, TypeError, lambda: _match(example(), example, count, keywords)
    )


def _match(subject: object, cls: object, count: int, keywords: list[str]) -> None:
    """Run a real class pattern of this form."""
    tree: Any = ast.parse(f"match subject:\n case cls({'_, ' * count}): pass")
    pattern = tree.body[0].cases[0].pattern
    pattern.kwd_attrs, pattern.kwd_patterns = keywords, [ast.MatchAs() for _ in keywords]
    code = compile(ast.fix_missing_locations(tree), "<pattern>", "exec")
    exec(code, {"subject": subject, "cls": cls})
