"""From LLVM IR to running machine code, and what that code needs from the process.

Nothing is imported here, so that the disk cache can be managed without loading LLVM.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tracelab.backend.machine.interrupts import imported

if TYPE_CHECKING:
    from tracelab.backend.machine.code import (
        Code,
        compile_module,
        export_code,
        forget_code,
        import_code,
    )

__all__ = ["Code", "compile_module", "export_code", "forget_code", "import_code"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(imported(f"{__name__}.code"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
