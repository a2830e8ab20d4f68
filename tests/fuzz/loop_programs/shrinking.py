"""Makes a failing case smaller, one edit at a time, for as long as it still fails."""

import ast
import dataclasses
from dataclasses import replace

from tests.fuzz.loop_programs.arguments import Call
from tests.fuzz.loop_programs.audit import UnfitError
from tests.fuzz.loop_programs.cases import Case, audited

_CHANGES_OF_CALLS = ("aliases", "layouts", "dtypes")


def shrink(case, fails):
    tried = {repr(case)}
    while True:
        before = case
        for edits in (_fewer_calls, _plainer_settings, _shorter_programs, _plainer_calls):
            done = 0  # After a success, the edits ahead of it are not tried again in this round.
            while done < len(candidates := list(edits(case))):
                for candidate in candidates[done:]:
                    is_new = repr(candidate) not in tried
                    tried.add(repr(candidate))
                    if is_new and fails(candidate):
                        case = candidate
                        break
                    done += 1
        if case is before:
            return case


def is_sound(case):
    """Whether an edit has left a program that makes sense, with one right answer."""
    try:
        return not {UnfitError, NameError, TypeError, AttributeError} & set(audited(case))
    except SyntaxError:
        return False


def _fewer_calls(case):
    for place in reversed(range(len(case.calls))) if len(case.calls) > 1 else ():
        yield replace(case, calls=case.calls[:place] + case.calls[place + 1 :])


def _plainer_settings(case):
    for field in dataclasses.fields(Case)[2:]:
        yield replace(case, **{field.name: field.default})
    for setting in ("lowered", "skipped"):
        for name in (names := getattr(case, setting)):
            yield replace(case, **{setting: tuple(each for each in names if each != name)})


def _plainer_calls(case):
    for place, call in enumerate(case.calls):
        changes = [{"n": n, "m": n} for n in (2, 3, 5) if n < min(call.n, call.m)]
        for name in ("n", "m", "d", "steps"):
            changes += [{name: n} for n in (2, 3, 5, 9) if n < getattr(call, name)]
        for name in _CHANGES_OF_CALLS:
            given = getattr(call, name)
            changes += [{name: {x: given[x] for x in given if x != key}} for key in given]
        for change in (*changes, {"dtype": Call.dtype}, {"k": Call.k}, {"data": Call.data}):
            calls = (*case.calls[:place], replace(call, **change), *case.calls[place + 1 :])
            yield replace(case, calls=calls)


def _shorter_programs(case):
    """Without a statement or an item, or with a part of one in its place. Statements come first."""
    tree = ast.parse(case.source)
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    places = [
        (node, name, value)
        for node in ast.walk(tree.body[-1])
        for name, value in ast.iter_fields(node)
        if name != "func"
    ]
    for node, name, value in sorted(places, key=lambda x: x[1] not in ("body", "orelse")):
        for other in _instead_of(value, used):
            setattr(node, name, other)
            source = ast.unparse(tree) + "\n"
            setattr(node, name, value)
            yield replace(case, source=source)


def _instead_of(value, used):
    if isinstance(value, list):
        for place, item in enumerate(value):
            if isinstance(item, ast.arg) and item.arg in used:
                continue
            inner = [getattr(item, name, None) for name in ("body", "orelse")]
            blocks = [each for each in inner if each and isinstance(each, list)]
            for items in ([], *blocks, *[[each] for each in _instead_of(item, used)]):
                if isinstance(item, ast.stmt | ast.expr | ast.arg | ast.keyword):
                    yield [*value[:place], *items, *value[place + 1 :]]
    elif isinstance(value, ast.expr) and not isinstance(value, ast.Constant | ast.Slice):
        parts = [getattr(value, name, None) for name in ("left", "right", "operand", "value")]
        if isinstance(value, ast.Call):
            parts = [getattr(value.func, "value", None), *value.args]
        yield from (x for x in parts if isinstance(x, ast.expr) and getattr(x, "id", "") != "np")
        if not isinstance(getattr(value, "ctx", None), ast.Store):
            yield ast.Constant(1)


def script(case, remark):
    """A file that runs the case again."""
    calls = "".join(f"        {_without_defaults(call)},\n" for call in case.calls)
    settings = "".join(f"    {text},\n" for text in _settings(case, skip=2))
    comment = "".join(f"# {line}\n" for line in remark.splitlines())
    return (
        f"{comment}from tests.fuzz.loop_programs.arguments import Call\n"
        "from tests.fuzz.loop_programs.cases import Case\n"
        "from tests.fuzz.loop_programs.running import run\n\n"
        f'case = Case(\n    """\n{case.source.strip()}\n""",\n    (\n{calls}    ),\n{settings})\n'
        'if __name__ == "__main__":\n    print(run(case).fault or "no difference")\n'
    )


def _without_defaults(call):
    return f"Call({', '.join(_settings(call))})"


def _settings(record, skip=0):
    values = {field: getattr(record, field.name) for field in dataclasses.fields(record)[skip:]}
    return [f"{x.name}={value!r}" for x, value in values.items() if value not in (x.default, {})]
