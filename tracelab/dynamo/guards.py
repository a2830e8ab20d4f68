"""A cache entry's tree of guards, and all of them that a call fails.

Dynamo stops at an entry's first failed guard. Here every leaf is tried on its own, except those
that relate several values: they keep state, which only a check of the whole tree resets.
"""

from __future__ import annotations

import ast
import functools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch._C._dynamo.guards import DictGuardManager, GlobalStateGuard, RelationalGuard

from tracelab.dynamo.places import Place, plain
from tracelab.dynamo.values import brief, name_of
from tracelab.timeline.history import shorten
from tracelab.timeline.records import GuardRecord
from tracelab.timeline.redact import mask

# All before the comment, which may follow a string with a # in it.
_CODE = re.compile(r"""(?:[^'"#]+|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")*""")
_TENSOR = re.compile(
    r", (?P<type>[\w.<>]+), DispatchKeySet\((?P<keys>[^)]*)\), torch\.(?P<dtype>\w+), device=\w+,"
    r" requires_grad=(?P<grad>\w+), size=\[(?P<size>[^]]*)\], stride=\[(?P<stride>[^]]*)\]"
)
_CLASS = re.compile(r", type=<(?:\w+ ')?(?:[\w<>]+\.)*(\w+)")
_ROUTINE = re.compile(
    r"^G\['__(import|builtins)|__(code|dict|class|mro|defaults|kwdefaults)__|^type\(|__nested_"
    r"|\._(parameters|buffers)\b|\._modules(\['[^']*'\])?$|\._\w+_hooks|keys\(.*\._modules\)"
)
_ROUTINE_TYPES = frozenset(("module", "function", "builtin_function_or_method", "method", "type"))
_COMMENT_PLACE = re.compile(r"# (\S+):(\d+) in ")
_GLOBAL_STATE = "global state"
_KEYS = " (dispatch keys)"
_UNKNOWN: Any = object()


class Check(NamedTuple):
    source: str
    text: str
    is_routine: bool = False


class Miss(NamedTuple):
    source: str
    check: str
    expected: str
    actual: str


def _code(part: str) -> str:
    found = _CODE.match(part)
    return (found[0] if found else part).partition(" (HINT: ")[0].strip()


def _children(manager: Any) -> Iterator[Any]:
    if isinstance(manager, DictGuardManager):
        for _, pair in sorted(manager.get_key_value_managers().items()):
            yield from (each for each in pair if each is not None)
    yield from manager.get_child_managers()


def _dimensions(sizes: Any) -> str:
    """A size that may be anything is a star."""
    texts = [str(size).replace("None", "*") for size in sizes]
    return f"({', '.join(texts)}{',' * (len(texts) == 1)})"


def _tensor_facts(code: str) -> dict[str, str] | None:
    """What is expected of each part of a tensor, by the suffix that names the part."""
    if not (found := _TENSOR.search(code)):
        return None
    return {
        "": found["type"],
        ".dtype": found["dtype"],
        ".shape": _dimensions(found["size"].split(", ") if found["size"] else ()),
        ".requires_grad": found["grad"],
        ".stride()": _dimensions(found["stride"].split(", ") if found["stride"] else ()),
        _KEYS: found["keys"],
    }


def _observed(tensor: Any) -> dict[str, str]:
    local = torch._C._dispatch_keys(tensor) | torch._C._dispatch_tls_local_include_set()
    keys = str(local - torch._C._dispatch_tls_local_exclude_set())
    return {
        "": type(tensor).__qualname__,
        ".dtype": str(tensor.dtype).removeprefix("torch."),
        ".shape": _dimensions(tensor.shape),
        ".requires_grad": str(tensor.requires_grad),
        ".stride()": _dimensions(tensor.stride() if tensor.layout is torch.strided else ()),
        _KEYS: keys.removeprefix("DispatchKeySet(").removesuffix(")"),
    }


def _fits(expected: str, actual: str) -> bool:
    return bool(re.fullmatch(re.escape(expected).replace(r"\*", r"\d+"), actual))


def _terms(code: str) -> list[str]:
    """The values that a condition on sizes reads, such as `L['x'].size()[0]`."""

    def root(node: ast.AST) -> str:
        while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
            node = node.func if isinstance(node, ast.Call) else node.value
        return node.id if isinstance(node, ast.Name) else ""

    def within(node: ast.AST) -> Iterator[str]:
        if root(node) in ("L", "G"):
            yield ast.unparse(node)
        else:
            yield from (term for child in ast.iter_child_nodes(node) for term in within(child))

    try:
        return list(dict.fromkeys(within(ast.parse(code, mode="eval"))))
    except SyntaxError:
        return []


class Tree:
    def __init__(self, wrapper: Any, cell_names: Mapping[str, str]) -> None:
        self._wrapper = wrapper
        self._plain = functools.partial(plain, cells=cell_names)

    def _checks(self, source: str, leaf: Any) -> list[Check]:
        kind, name = type(leaf).__name__, self._plain(source)
        parts = leaf.verbose_code_parts()
        if kind == "DIMENSION_DYNAMIC_MARKING_GUARD":
            return [Check(name, "no new mark_dynamic or the like", True)]
        if kind == "GLOBAL_STATE":
            return [Check(_GLOBAL_STATE, "grad mode, autocast and the like are as they were", True)]
        codes = list(map(_code, parts))
        if not source:
            return [Check(_GLOBAL_STATE, self._plain(code), True) for code in codes]
        is_routine = bool(_ROUTINE.search(source))
        if facts := kind == "TENSOR_MATCH" and _tensor_facts(codes[0]):
            return [
                Check(name + part, f"== {text}" if part else f"type is {text}", is_routine or minor)
                for part, text in facts.items()
                for minor in [part not in (".dtype", ".shape")]
            ]
        if kind in ("TYPE_MATCH", "ID_MATCH") and (cls := _CLASS.search(codes[0])):
            text = f"type is {cls[1]}" if kind == "TYPE_MATCH" else f"is the same {cls[1]}"
            return [Check(name, text, is_routine or cls[1] in _ROUTINE_TYPES or cls[1] == "Tensor")]
        if isinstance(leaf, RelationalGuard) and "no_aliasing" in codes[0]:
            return [Check(name, "is no other input", True)]
        texts = [code.removeprefix(f"{source} ") for code in codes]
        return [Check(name, self._plain(text), is_routine) for text in texts]

    def _conditions(self) -> Iterator[tuple[str, list[str], str]]:
        """The guards on symbolic sizes: each one's code, terms and comment."""
        for leaf in self._wrapper.root.get_epilogue_lambda_guards():
            for part in leaf.verbose_code_parts():
                yield _code(part), _terms(_code(part)), part

    def records(
        self, made: Mapping[str, Place], lines: Mapping[int, list[Place]], start: Place
    ) -> list[GuardRecord]:
        """`made` has where each source was first guarded, and `lines` the steps of each line."""
        found: list[tuple[Place, Check]] = []
        waiting = [(self._wrapper.root, "", start)]
        while waiting:
            manager, source, place = waiting.pop()
            place = made.get(source, place) if source else place
            for leaf in manager.get_leaf_guards():
                found += [(place, check) for check in self._checks(source, leaf)]
            waiting += [(each, each.get_source(), place) for each in _children(manager)][::-1]
        for code, terms, comment in self._conditions():
            term = terms[0] if terms else "sizes"
            place = made.get(re.split(r"\.(?:size|stride|storage_offset)\(", term)[0], start)
            for file, line in _COMMENT_PLACE.findall(comment)[:1]:
                place = next((p for p in lines.get(int(line), ()) if p.file.endswith(file)), place)
            found.append((place, Check(self._plain(term), self._plain(code))))
        found.sort(key=lambda pair: pair[0].step)
        return [
            GuardRecord(shorten(source), text, _redacted(source, text), step, file, line, routine)
            for (step, _, file, line), (source, whole, routine) in dict.fromkeys(found)
            for text in [shorten(whole)]
        ]

    def misses(self, f_locals: dict[str, Any]) -> list[Miss]:
        wrapper = self._wrapper
        if wrapper.global_scope is None:  # An object that it guarded has been freed.
            return []
        scope = {**wrapper.closure_vars, "L": f_locals, "G": wrapper.global_scope["G"]}
        found = [
            miss
            for leaf in wrapper.root.get_leaf_guards()
            if not leaf(f_locals)
            for miss in self._global_misses(leaf)
        ]
        with torch._C.DisableTorchFunction():
            for child in _children(wrapper.root):
                found += self._misses_under(child, scope, is_sound=True)
            for code, terms, _ in self._conditions():
                if terms and _evaluated(code, scope) is False:
                    texts = [brief(_evaluated(term, scope)) for term in terms]
                    name, check = self._plain(terms[0]), self._plain(code)
                    found.append(Miss(name, check, check, " and ".join(texts)))
        return found

    def _global_misses(self, leaf: Any) -> Iterator[Miss]:
        check = self._checks("", leaf)[0]
        if type(leaf).__name__ != "GLOBAL_STATE":
            yield Miss(check.source, check.text, check.text, "another")
            return
        old = _flat(json.loads(leaf.verbose_code_parts()[0].partition(" against ")[2] or "{}"))
        new = _flat(json.loads(GlobalStateGuard().__getstate__()))
        for name in old:
            if old[name] != new.get(name):
                yield Miss(check.source, check.text, f"{name}={old[name]}", str(new.get(name)))

    def _misses_under(
        self, manager: Any, scope: dict[str, Any], *, is_sound: bool
    ) -> Iterator[Miss]:
        """`is_sound` is false below a failed guard, where a missing item is no news."""
        source = manager.get_source()
        try:
            value = eval(_compiled(source), scope)
        except (LookupError, AttributeError):
            if is_sound:
                yield Miss(self._plain(source), "exists", "present", "missing")
            return
        except Exception:
            return
        is_same_type = type(value) is manager.get_type_of_guarded_value()
        if isinstance(manager, DictGuardManager) and not is_same_type:
            old = name_of(manager.get_type_of_guarded_value())
            yield Miss(self._plain(source), f"type is {old}", old, name_of(type(value)))
            return
        for leaf in manager.get_leaf_guards():
            if callable(leaf) and not isinstance(leaf, RelationalGuard) and not leaf(value):
                yield from self._leaf_misses(source, leaf, value)
                is_sound = False
                # The other guards, which are in C++, may rely on its type.
                if not is_same_type:
                    return
        for child in _children(manager):
            yield from self._misses_under(child, scope, is_sound=is_sound)

    def _leaf_misses(self, source: str, leaf: Any, value: Any) -> Iterator[Miss]:
        kind, checks = type(leaf).__name__, self._checks(source, leaf)
        name, text, _ = checks[0]
        facts = kind == "TENSOR_MATCH" and _tensor_facts(leaf.verbose_code_parts()[0])
        if facts and issubclass(type(value), torch.Tensor):
            now = _observed(value)
            for check, (part, old) in zip(checks, facts.items(), strict=True):
                if _fits(old, new := now[part]):
                    continue
                texts = (_only_in(old, new), _only_in(new, old)) if part == _KEYS else (old, new)
                yield Miss(check.source, check.text, *texts)
        elif text.startswith("type is "):
            yield Miss(name, text, text.removeprefix("type is "), name_of(type(value)))
        elif text.startswith("len(") and type(value) in (list, tuple, dict, set):
            yield Miss(name, text, f"length {text.rpartition(' ')[2]}", str(len(value)))
        elif kind == "ID_MATCH":
            yield Miss(name, text, text.removeprefix("is "), f"another, {brief(value)}")
        elif text.startswith(("== ", "is ")):
            yield Miss(name, text, text.partition(" ")[2], brief(value))
        else:
            yield Miss(name, text, text, f"not so for {brief(value)}")


def _redacted(source: str, text: str) -> str:
    return text if source.endswith((".shape", ".stride()")) else mask(text)


def _flat(state: Any, path: str = "") -> dict[str, Any]:
    if type(state) is dict:
        parts = [_flat(each, f"{path}.{name}") for name, each in state.items()]
    elif type(state) is list:
        parts = [_flat(each, f"{path}[{index}]") for index, each in enumerate(state)]
    else:
        return {path[1:]: state}
    return {name: value for part in parts for name, value in part.items()}


def _only_in(keys: str, others: str) -> str:
    """Of two long lists of dispatch keys, what tells this one from the other."""
    own, other = keys.split(", "), others.split(", ")
    extra = [key for key in own if key not in other]
    return ", ".join(extra or [f"no {key}" for key in other if key not in own])


@functools.lru_cache(maxsize=8192)
def _compiled(source: str) -> Any:
    return compile(source, "<guard>", "eval")


def _evaluated(code: str, scope: dict[str, Any]) -> Any:
    try:
        return eval(_compiled(code), scope)
    except Exception:
        return _UNKNOWN


def with_dynamos_reason(misses: list[Miss], reason: str) -> list[Miss]:
    """Adds the first failure that Dynamo itself found, if that is none of these."""
    text = plain(_code(reason.partition(": ")[2].partition("\n")[0]), {}) or reason
    roots = {re.split(r"[.\[ ]", miss.source)[0] for miss in misses}
    words = set(re.findall(r"\w+", text.replace("GLOBAL_STATE", "global")))
    if misses and ("global" in roots or roots & words):
        return misses
    return [Miss("entry", text, "usable", text), *misses]
