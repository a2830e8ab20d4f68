"""The private parts of torch that the recorder relies on, checked before anything runs."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Iterator
from typing import Any

from tracelab.errors import TracelabError

TESTED = "2.13 and 2.14"

# Each name with its parameters that are read. A leading dot marks a name that its code must use:
# an attribute that it sets, or a hooked function that it calls.
_NEEDED = {
    "torch._dynamo.convert_frame": {
        "_compile": "code compiler_fn one_graph compile_id skip convert_frame_box"
        " .get_and_maybe_log_recompilation_reasons",
        "trace_frame": "code",
        "get_and_maybe_log_recompilation_reasons": "cache_entries frame",
        "CatchErrorsWrapper._handle_skip": "result frame .skip_reason",
    },
    "torch._dynamo.symbolic_convert": {
        "InstructionTranslatorBase.step": ".update_block_stack .instruction_pointer",
        "InstructionTranslatorBase.__init__": ".stack .symbolic_locals .instructions .f_code",
        "InstructionTranslatorBase.update_block_stack": "inst",
        "InstructionTranslatorBase.exception_handler": "raised_exception .exn_vt_stack",
        "InstructionTranslatorBase.log_graph_break": "exc",
        "ExceptionStack.clear_current_exception": "._current_exception",
    },
    "torch._dynamo.output_graph": {
        "OutputGraph.push_tx": "._current_tx",
        "OutputGraph.call_user_compiler": "gm",
        "SubgraphTracer.create_node": ".output_graph",
    },
    "torch._dynamo.side_effects": {"SideEffects.load_attr": ".store_attr_mutations"},
    "torch._dynamo.variables.lazy": {"LazyCache.__init__": ".value .vt"},
    "torch._dynamo.variables.misc": {"CellVariable.__init__": ".pre_existing_contents"},
    "torch._dynamo.resume_execution": {
        "ContinueExecutionCache.lookup": "",
        "ContinueExecutionCache.generated_code_metadata": "",
    },
    "torch._dynamo.guards": {"GuardManagerWrapper.__init__": ".root .closure_vars .global_scope"},
    "torch._dynamo.exc": {"Unsupported.__init__": ".msg .logged", "ObservedException": ""},
    "torch._dynamo.utils": {"format_bytecode": ""},
    "torch._guards": {"GuardsSet.add": "guard skip"},
    "torch._C._dynamo.guards": {
        "GuardManager.get_source": "",
        "GuardManager.get_leaf_guards": "",
        "GuardManager.get_child_managers": "",
        "GuardManager.get_type_of_guarded_value": "",
        "DictGuardManager.get_key_value_managers": "",
        "RootGuardManager.get_epilogue_lambda_guards": "",
        "RelationalGuard": "",
    },
}


def _lacking(function: Any, needs: list[str], file: str) -> Iterator[str]:
    function = inspect.unwrap(function)
    code = getattr(function, "__code__", None)
    # Another tool may have put a wrapper there, which says nothing about torch.
    if code is None or code.co_filename != file:
        return
    known = {*inspect.signature(function).parameters, *(f".{name}" for name in code.co_names)}
    yield from (need.lstrip(".") for need in needs if need not in known)


def _misfits() -> Iterator[str]:
    for module_name, names in _NEEDED.items():
        try:
            module = importlib.import_module(module_name)
        except ImportError:
            yield f"{module_name} is missing"
            continue
        for name, needs in names.items():
            found: Any = module
            for part in name.split("."):
                found = getattr(found, part, None)
            if found is None:
                yield f"{module_name}.{name} is missing"
            elif needs:
                lacking = _lacking(found, needs.split(), module.__file__ or "")
                yield from (f"{module_name}.{name} has no `{need}`" for need in lacking)


def require_fit() -> None:
    try:
        import torch
    except ImportError as error:
        raise TracelabError(
            f"recording torch.compile needs PyTorch, which cannot be imported ({error});"
            " `pip install torch` adds it"
        ) from None
    if misfits := list(_misfits()):
        raise TracelabError(
            f"cannot record torch {torch.__version__}, whose internals differ from those of"
            f" {TESTED}: {'; '.join(misfits)}"
        )
