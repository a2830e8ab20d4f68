"""Branches, returns and exceptions."""

from __future__ import annotations

from tracelab.cpython import instructions as ins
from tracelab.cpython import layouts as at
from tracelab.cpython.handled import swap_handled
from tracelab.objects.compiler import boxing
from tracelab.objects.compiler.builder import UNSEEN, Builder, Left, Reach, handles
from tracelab.objects.compiler.handlers import iteration
from tracelab.objects.compiler.handlers.operators import identical, truth
from tracelab.objects.compiler.values import NONE, Bool, Const, Mixed, Value
from tracelab.objects.model import protocols
from tracelab.objects.routines import control


@handles(ins.Jump)
def jump(b: Builder, op: ins.Jump) -> None:
    b.jump(op.target)


@handles(ins.Branch)
def branch(b: Builder, op: ins.Branch) -> None:
    w, effects, frame = b.w, b.effects, b.frame
    is_truth = op.test in ("true", "false")
    test = truth(b, b.stack[-1]) if is_truth else identical(b, b.stack[-1], NONE)
    jumps_if = op.test in ("true", "none")

    def take() -> None:
        b.pop(not op.keep)
        b.jump(op.target)

    if not isinstance(test, bool):
        b.did("the branch")
        stays = w.negate(test) if jumps_if else test
        sites = frame.profile.sites
        if b.effects == effects and not sites[op.target].count:
            b.guard(stays, UNSEEN)
        elif b.effects == effects and not sites[frame.index + 1].count:
            b.guard(w.negate(stays), UNSEEN)
            take()
        elif op.keep:
            b.fork(stays, take)
        else:
            b.pop(1)
            b.settle()
            b.fork(stays, lambda: b.jump(op.target))
            return
    elif test == jumps_if:
        take()
    b.pop(1)


@handles(ins.Return)
def leave(b: Builder, op: ins.Return) -> None:
    if b.frame.profile.is_generator:
        iteration.end_generator(b)
    if len(b.state.frames) > 1:
        value = b.stack.pop()
        b.pop_frame()
        b.finish(0, value)
        b.complete()
        b.go()
    parts = boxing.mixed(b, b.stack[-1]) or (boxing.pointer(b, b.stack[-1]), 0)
    value = b.stack.pop()
    b.pop_frame()
    if isinstance(value, Mixed):
        if not b.state.holds.pop(value, False):
            b.count(value, 1)
    elif isinstance(parts[0], str):
        boxing.take(b, value)
    b.settle()
    b.w.leave(*parts)
    raise Left


def _is_exception(cls: object) -> bool:
    return issubclass(type(cls), type) and issubclass(cls, BaseException)  # type: ignore[arg-type]


@handles(ins.Raise)
def raise_exception(b: Builder, op: ins.Raise) -> None:
    if op.count != 1 or not b.site.raises:
        b.trap()
    w, value = b.w, b.stack[-1]
    if isinstance(value, Const) and _is_exception(value.value):
        if not protocols.makes_only_instances(value.value, protocols.lookup):
            b.trap()
        value = b.result(boxing.call_api(b, "PyObject_CallNoArgs", [value], Reach.OPEN))
    elif not _is_exception(b.class_of(value)):
        b.trap()
    address = boxing.pointer(b, value)
    with b.outside(Reach.NEAR):
        w.api("PyErr_SetObject", w.load(address, at.TYPE), address, result="void")
    b.did("raise")
    b.throw()


@handles(ins.Reraise)
def reraise(b: Builder, op: ins.Reraise) -> None:
    if any(frame.profile.is_generator for frame in b.state.frames):
        b.trap()
    b.w.call(control.restore_error, boxing.pointer(b, b.stack[-1]))
    b.throw(adds_entry=False)


def _swap_handled(b: Builder) -> Value:
    values = Const(swap_handled), b.stack[-1]
    return b.result(boxing.call_api(b, "PyObject_CallOneArg", values, Reach.QUIET))


@handles(ins.EnterHandler)
def enter_handler(b: Builder, op: ins.EnterHandler) -> None:
    earlier = _swap_handled(b)
    b.stack.insert(-1, earlier)


@handles(ins.LeaveHandler)
def leave_handler(b: Builder, op: ins.LeaveHandler) -> None:
    _swap_handled(b)
    b.pop(1)


@handles(ins.MatchException)
def match_exception(b: Builder, op: ins.MatchException) -> None:
    wanted = b.stack[-1]
    classes = [wanted] if (items := b.items(wanted)) is None else items
    if all(isinstance(each, Const) and _is_exception(each.value) for each in classes):
        name = "PyErr_GivenExceptionMatches"
        matches = boxing.call_api(b, name, b.stack[-2:], Reach.QUIET, result="i32")
        b.finish(1, Bool(b.w.compare("ne", matches, 0)))
    else:
        run_alone(b, op)


@handles(ins.ImportName, ins.ImportFrom, ins.EnterWith, ins.DeleteName)
@handles(ins.MatchKind, ins.MatchKeys, ins.MatchClass)
def run_alone(b: Builder, op: ins.Op) -> None:
    effect = protocols.stack_effect(op)
    assert effect is not None
    results = boxing.run_alone(b, b.stack[len(b.stack) - effect[0] :], effect[1])
    b.pop(effect[0])
    b.stack.extend(results)
