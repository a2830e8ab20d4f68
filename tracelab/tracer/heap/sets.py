"""Sets. Each change is made on a real set of keys, and kept so that an exit can repeat it.

A set's order depends on the hashes of all that it has held, on the calls that made it, and on the
tables of the sets that those were given. The program never sees the order of the set of keys unless
it is sure to be that of the real set.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.tracer.heap import containers, keys
from tracelab.tracer.inputs.guarded_values import Outside, check_size
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.contents import Made, Members, Set, Whole, leaves_of, var_of
from tracelab.tracer.state.values import Const, HeapObject, Var
from tracelab.tracer.support import exit_helpers

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

Step = tuple[str, tuple[Any, ...]]


def _run(start: set[Any], log: Iterable[Step], leaf: Callable[[Any], Any]) -> set[Any]:
    steps = [(name, tuple([_evaluate(each, leaf) for each in args])) for name, args in log]
    return exit_helpers.replay(start, steps)


def _evaluate(argument: Any, leaf: Callable[[Any], Any]) -> Any:
    if type(argument) is Members:
        return _run(set(), argument.detail, leaf)
    if type(argument) is Made:
        return argument.function(*[_evaluate(each, leaf) for each in argument.args])
    return list(map(leaf, argument)) if type(argument) is list else leaf(argument)


def _spell(argument: Any, name: Callable[[Any], str], leaf: Callable[[Any], str]) -> str:
    """An expression that makes the real thing. `name` spells constants, and `leaf` the rest."""
    if type(argument) is Members:
        return f"{name(exit_helpers.replay)}({name(set)}(), {_spell_steps(argument, name, leaf)})"
    if type(argument) is Made:
        parts = [_spell(each, name, leaf) for each in argument.args]
        return f"{name(argument.function)}({', '.join(parts)})"
    return f"[{', '.join(map(leaf, argument))}]" if type(argument) is list else leaf(argument)


def _spell_steps(members: Members, name: Callable[[Any], str], leaf: Callable[[Any], str]) -> str:
    steps = [
        f"({name(method)}, ({''.join(f'{_spell(each, name, leaf)}, ' for each in arguments)}))"
        for method, arguments in members.detail
    ]
    return f"[{', '.join(steps)}]"


def _as_keys(tracer: Tracer) -> Callable[[Any], Any]:
    return lambda leaf: set(_outside_keys(tracer, leaf.obj)) if type(leaf) is Whole else leaf


def of_keys(tracer: Tracer, argument: Any) -> Any:
    """What an argument comes to, with keys for members and in no particular order."""
    return _evaluate(argument, _as_keys(tracer))


def new(tracer: Tracer, log: Iterable[Step]) -> Set:
    obj = Set(Const(set), set)
    steps = tuple(log)
    tracer.write(obj, Members(_run(set(), steps, _as_keys(tracer)), steps))
    return obj


def _outside_keys(tracer: Tracer, obj: Set) -> list[Any]:
    if obj.source is None:
        return []
    check_size(set.__len__(obj.real), set)
    listing = tracer.outside.sources.get(
        "list(set.__iter__({0}))", obj.source, label=f"list({obj.source.label})"
    )
    return keys.from_outside(tracer, listing, list(set.__iter__(obj.real)))


def as_argument(tracer: Tracer, obj: Set, *, ordered: bool = True) -> Members | Whole:
    """The set as it is now. Unless it must be `ordered`, any with the same members will do."""
    log = tracer.read(obj).detail
    if obj.source is None:
        return Members(None, log)
    if not ordered:
        return Members(None, (("update", (_outside_keys(tracer, obj),)), *log))
    if log:
        raise Unsupported(
            break_kinds.OPERATION, what="the order of a set from outside that has changed"
        )
    return Whole(obj)


def members(tracer: Tracer, obj: Set) -> set[Any]:
    """Its keys, in no particular order."""
    known: set[Any] | None = tracer.read(obj).known
    return of_keys(tracer, as_argument(tracer, obj, ordered=False)) if known is None else known


def _parts(key: Any) -> list[Any]:
    return [part for each in key for part in _parts(each)] if isinstance(key, tuple) else [key]


def has_known_order(outside: Outside, argument: Any) -> bool:
    """Whether keys give the order that the real members would. A NaN hashes by its address."""
    leaves = list(leaves_of(argument))
    parts = [part for leaf in leaves for part in _parts(leaf)]
    if any(isinstance(part, Var | Whole) or keys.holds_nan(part) for part in parts):
        return False
    keys.guard_hashes(outside, leaves)
    return True


def _make_real(tracer: Tracer, argument: Any) -> tuple[Any, list[Any]]:
    """Make it of the real members, as a guard can. Gives that, and the keys in its order."""
    parts: list[Any] = []

    def name(part: Any) -> str:
        parts.append(part)
        return f"{{{len(parts) - 1}}}"

    def leaf(key: Any) -> str:
        if type(key) is tuple:
            return f"({''.join(f'{leaf(part)}, ' for part in key)})"
        return name(key.obj.source if type(key) is Whole else getattr(key, "source", key))

    def real(key: Any) -> Any:
        if type(key) is tuple:
            return tuple(map(real, key))
        return (
            key.obj.real if type(key) is Whole else key.real if isinstance(key, HeapObject) else key
        )

    for each in leaves_of(argument):
        held = _outside_keys(tracer, each.obj) if type(each) is Whole else [each]
        if not all(map(_exists, held)):
            raise Unsupported(
                break_kinds.OPERATION, what="the order of a set, which addresses decide"
            )
    text, found = _spell(argument, name, leaf), _evaluate(argument, real)
    template = f"list({'set.__iter__' if isinstance(found, set) else 'iter'}({text}))"
    listing = tracer.outside.sources.get(template, *parts, label="a set's order", fixed=False)
    order = list(set.__iter__(found) if isinstance(found, set) else found)
    return found, keys.from_outside(tracer, listing, order)


def _exists(key: Any) -> bool:
    """Whether a guard can get at the very object, and hash it without running user code."""
    if type(key) is tuple:
        return all(map(_exists, key))
    if isinstance(key, HeapObject):
        return key.source is not None
    return keys.is_constant(key) and not keys.holds_nan(key)


def of_constants(tracer: Tracer, argument: Any) -> Any:
    """The real set that an argument comes to, or None unless all its members are constants."""
    found = of_keys(tracer, argument)
    if not all(map(keys.is_constant, found)):
        return None
    is_exact = has_known_order(tracer.outside, argument)
    return found if is_exact else _make_real(tracer, argument)[0]


def items(tracer: Tracer, obj: Set) -> list[Var]:
    """Its members, in the order that the program's set has."""
    if obj.source is not None and not tracer.read(obj).detail:
        order = _outside_keys(tracer, obj)
    elif len(order := list(members(tracer, obj))) > 1:
        argument = as_argument(tracer, obj)
        is_exact = has_known_order(tracer.outside, argument)
        order = list(of_keys(tracer, argument)) if is_exact else _make_real(tracer, argument)[1]
    return list(map(var_of, order))


def length(tracer: Tracer, obj: Any) -> int:
    return len(members(tracer, obj))


def change(tracer: Tracer, obj: Set, name: str, *args: Any) -> None:
    content: Members = tracer.read(obj)
    step, known = (name, args), content.known
    if known is not None:
        known = _run(known.copy(), [step], _as_keys(tracer))
    tracer.write(obj, Members(known, (*content.detail, step)))


def made_by(tracer: Tracer, function: Callable[..., Any], *args: Any) -> Set:
    return new(tracer, [(exit_helpers.BECOME, (Made(function, args),))])


class _Model(containers.ContainerModel[Set], of=Set):
    empty = Members(set(), ())

    def length(self, tracer: Tracer, obj: Set) -> Var:
        return Const(length(tracer, obj))

    def allocation(self, tracer: Tracer, writer: containers.ExitWriter, obj: Set) -> str:
        empty, content = super().allocation(tracer, writer, obj), tracer.read(obj)
        if _is_filled_late(content):
            return empty
        return writer.call(exit_helpers.replay, empty, _steps_for(writer, content))

    def write_back(
        self, writer: containers.ExitWriter, obj: Set, content: Members, name: str
    ) -> None:
        if obj.source is not None:
            # Other sets may have yet to be made from it as it was.
            steps = writer.bind(content, _steps_for(writer, content))
            writer.last.append(writer.call(exit_helpers.replay, name, steps))
        elif _is_filled_late(content):
            writer.hashing.append(
                writer.call(exit_helpers.replay, name, _steps_for(writer, content))
            )


def _steps_for(writer: containers.ExitWriter, content: Members) -> str:
    def member(key: Any) -> str:
        return writer.expression(key.obj if type(key) is Whole else var_of(key))

    return _spell_steps(content, writer.constant, member)


def _is_filled_late(members: Members) -> bool:
    """A set that a call gives has its members from the start."""
    is_given = bool(members.detail) and members.detail[0][0] == exit_helpers.BECOME
    return not is_given and any(map(keys.runs_code, members.keys()))
