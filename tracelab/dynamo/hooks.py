"""The patches through which Dynamo is watched, in place only while a recording is open.

Dynamo looks at the Python stack above itself, and inlines by recursion. So nothing here wraps its
entry point or its `step`: steps are seen from `update_block_stack`, which returns before the
instruction's handler runs.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import logging
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from torch._dynamo import convert_frame
from torch._dynamo.output_graph import OutputGraph, SubgraphTracer
from torch._dynamo.resume_execution import ContinueExecutionCache
from torch._dynamo.symbolic_convert import InstructionTranslatorBase
from torch._guards import CompileContext, GuardsSet

from tracelab.dynamo.compilation import Compilation, skipped
from tracelab.dynamo.places import MakerOf, is_folded, is_installed
from tracelab.timeline import Session
from tracelab.timeline.records import ListingRecord
from tracelab.timeline.trace import Trace

Hook = Callable[..., Any]

_log = logging.getLogger("tracelab.dynamo")
_lock = threading.RLock()
_open: dict[Session, MakerOf] = {}
_patches = contextlib.ExitStack()
_hooks: list[tuple[Any, str, Hook]] = []
_skips: set[tuple[CodeType, str]] = set()
_inductor: list[Any] = []
# A backward graph is compiled when it is first needed, under the id of its forward graph.
_by_id: weakref.WeakValueDictionary[str, Trace] = weakref.WeakValueDictionary()


class _Thread(threading.local):
    compilation: Compilation | None = None
    concluded: CodeType | None = None  # The frame whose compilation has just been recorded.


_thread = _Thread()


def _hook(owner: Any, name: str) -> Callable[[Hook], Hook]:
    """The decorated function is given the original first, and must call it whatever happens."""

    def register(hook: Hook) -> Hook:
        _hooks.append((owner, name, hook))
        return hook

    return register


def _patch(owner: Any, name: str, replacement: Any) -> None:
    before = vars(owner)[name]

    def restore() -> None:
        if vars(owner).get(name) is replacement:  # Else whoever patched it since will restore.
            setattr(owner, name, before)

    setattr(owner, name, replacement)
    _patches.callback(restore)


def _install(owner: Any, name: str, hook: Hook) -> None:
    before = vars(owner)[name]
    original = before.__func__ if type(before) is classmethod else before

    @functools.wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs)

    _patch(owner, name, classmethod(hooked) if type(before) is classmethod else hooked)


@contextlib.contextmanager
def recording(session: Session, maker_of: MakerOf) -> Iterator[None]:
    try:
        with _lock:
            _open[session] = maker_of
            _skips.clear()
            for each in _hooks if len(_open) == 1 else ():
                _install(*each)
        yield
    finally:
        with _lock:
            del _open[session]
            if not _open:
                _patches.close()
                _skips.clear()
                _inductor.clear()


def _attempted(action: Hook, *args: Any, compilation: Compilation | None = None) -> Any:
    """A fault in the recorder ends the recording of a frame, and nothing else."""
    try:
        return action(*args)
    except Exception as error:
        with contextlib.suppress(RecursionError):
            _log.debug("the recorder failed", exc_info=True)
        if compilation is not None:
            compilation.fault = compilation.fault or type(error).__name__
        return None


def _tell(action: Hook, *args: Any) -> Any:
    """Calls `action` with the running compilation, if there is one that is still recorded."""
    compilation = _thread.compilation
    if compilation is None or compilation.fault:
        return None
    return _attempted(action, compilation, *args, compilation=compilation)


def _publish(trace: Trace, error: BaseException | None = None) -> None:
    for session in list(_open):
        session.name = session.name or trace.function
        session.add(trace)
        if trace.raised and isinstance(error, Exception):
            session.set_error(error)
        elif trace.entry:
            session.clear_failure()


def _begin(original: Hook, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Compilation | None:
    # In case another tool has wrapped it too.
    arguments = inspect.signature(inspect.unwrap(original)).bind(*args, **kwargs).arguments
    for maker_of in list(_open.values())[:1]:
        compilation = Compilation(arguments, maker_of)
        _by_id[compilation.trace.options["compile_id"]] = compilation.trace
        return compilation
    return None


def _conclude(compilation: Compilation, result: Any, error: BaseException | None) -> None:
    _thread.concluded = compilation.code
    _attempted(compilation.finish, result, error, compilation=compilation)
    compilation.close()
    _publish(compilation.trace, error)


@_hook(convert_frame, "_compile")
def _compile(original: Hook, *args: Any, **kwargs: Any) -> Any:
    outer = _thread.compilation
    compilation = _thread.compilation = _attempted(_begin, original, args, kwargs)
    if "skip" in kwargs:
        kwargs["skip"] += 2  # The frames that its logs leave out.
    try:
        result = original(*args, **kwargs)
    except BaseException as error:
        if compilation:
            _attempted(_conclude, compilation, None, error)
        raise
    finally:
        _thread.compilation = outer
    if compilation:
        _attempted(_conclude, compilation, result, None)
    return result


@_hook(convert_frame, "trace_frame")
def _trace_frame(original: Hook, code: CodeType, *args: Any, **kwargs: Any) -> Any:
    if _thread.compilation is None or _thread.compilation.code is not code:
        return original(code, *args, **kwargs)
    _tell(Compilation.begin_attempt)
    try:
        output = original(code, *args, **kwargs)
    except BaseException as error:
        _tell(Compilation.end_attempt, error)
        raise
    _tell(Compilation.end_attempt, None)
    return output


@_hook(convert_frame, "get_and_maybe_log_recompilation_reasons")
def _recompile(original: Hook, cache_entries: Any, frame: Any, *args: Any, **kwargs: Any) -> Any:
    misses, reasons = _tell(Compilation.find_misses, cache_entries, frame), []
    try:
        reasons = original(cache_entries, frame, *args, **kwargs)
    finally:
        _tell(Compilation.on_recompile, cache_entries, misses, reasons)
    return reasons


def _note_skip(result: Any, code: CodeType) -> None:
    concluded, _thread.concluded = _thread.concluded, None
    reason, file = result.skip_reason, code.co_filename
    if code is concluded or not reason or result.guarded_code or (code, reason) in _skips:
        return
    # Dynamo is offered every frame that runs after a break, down to those that print a line.
    if is_folded(file) or (is_installed(file) and ("skipfiles" in reason or "no tensor" in reason)):
        return
    if "Dynamo-generated" not in reason:
        _skips.add((code, reason))
        _publish(skipped(code, reason))


@_hook(convert_frame.CatchErrorsWrapper, "_handle_skip")
def _handle_skip(original: Hook, wrapper: Any, result: Any, frame: Any) -> Any:
    _attempted(_note_skip, result, frame.f_code)
    return original(wrapper, result, frame)


@_hook(InstructionTranslatorBase, "update_block_stack")
def _step(original: Hook, translator: Any, inst: Any) -> Any:
    _tell(Compilation.on_step, translator, inst)
    return original(translator, inst)


@_hook(InstructionTranslatorBase, "exception_handler")
def _exception(original: Hook, translator: Any, *args: Any, **kwargs: Any) -> Any:
    _tell(Compilation.on_exception, translator)
    return original(translator, *args, **kwargs)


@_hook(InstructionTranslatorBase, "log_graph_break")
def _break(original: Hook, *args: Any, **kwargs: Any) -> Any:
    _tell(Compilation.on_break, kwargs["exc"] if "exc" in kwargs else args[-1])
    return original(*args, **kwargs)


@_hook(ContinueExecutionCache, "lookup")
def _resume_function(original: Hook, *args: Any, **kwargs: Any) -> Any:
    code = original(*args, **kwargs)
    _tell(Compilation.on_resume_function, code)
    return code


@_hook(GuardsSet, "add")
def _guard(original: Hook, guards: Any, guard: Any, *, skip: int = 0, **kwargs: Any) -> Any:
    _tell(Compilation.on_guard, guard)
    return original(guards, guard, skip=skip + 2, **kwargs)


@_hook(SubgraphTracer, "create_node")
def _node(original: Hook, *args: Any, **kwargs: Any) -> Any:
    node = original(*args, **kwargs)
    _tell(Compilation.on_node, node)
    return node


@_hook(OutputGraph, "call_user_compiler")
def _backend(original: Hook, output: Any, gm: Any, *args: Any, **kwargs: Any) -> Any:
    compilation = _thread.compilation
    if compilation is None or output is not compilation.attempt.output:
        return original(output, gm, *args, **kwargs)
    _tell(Compilation.on_graph, gm)
    if compilation.trace.options["backend"] == "inductor":
        _attempted(_watch_inductor)
    began = time.perf_counter()
    try:
        return original(output, gm, *args, **kwargs)
    finally:
        compilation.backend_s += time.perf_counter() - began


def _watch_inductor() -> None:
    """Importing it takes seconds, so that waits until it is about to be imported anyway."""
    with _lock:
        if _inductor or not _open:
            return
        lowering = importlib.import_module("torch._inductor.graph").GraphLowering
        before = lowering.save_output_code

        def save_output_code(text: str) -> None:
            _attempted(_add_inductor_code, text)
            if before is not None:
                before(text)

        _patch(lowering, "save_output_code", save_output_code)
        _inductor.append(lowering)


def _add_inductor_code(text: str) -> None:
    trace = _by_id.get(str(CompileContext.current_compile_id()))
    if trace is not None and all(each.text != text for each in trace.listings):
        title = "Inductor, backward" if "_backward']" in text[:200] else "Inductor"
        trace.listings.append(ListingRecord(title, "the code that Inductor generated", text))
