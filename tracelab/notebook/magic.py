"""The `%%jit` cell magic, and its line form `%jit`.

An ordinary cell magic runs its body inside its own call, which spoils tracebacks and rules out
top-level `await`. So the `%%jit` line is turned into a string statement, by which an AST
transformer knows the cell, and IPython runs the rewritten cell itself.
"""

from __future__ import annotations

import argparse
import ast
import functools
import keyword
import re
import shlex
from types import TracebackType
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.core.magic import needs_local_scope, no_var_expand
from IPython.display import display

from tracelab.cpython.lookalike import with_signatures
from tracelab.notebook import progress
from tracelab.notebook.cell import Cell
from tracelab.notebook.flags import add_jit_flags, jit_options
from tracelab.timeline import Session
from tracelab.timeline.console import for_console
from tracelab.timeline.reports import to_text

_MAGIC_LINE = re.compile(r"%%jit(?:\s+(.*?))?\s*", re.DOTALL)
_LEADING_FLAGS = re.compile(r"(\s*(--(backend|session)\s+\S+|--[a-z]\S*|-q(?!\S)))*")

_DESCRIPTION = """\
Compile this cell with tracelab, and show the explorer below it.

Its loops and array statements are compiled, and so is every function or method of your own that it
calls. Each `def` becomes a `tracelab.jit` function, and stays one for later cells. In all else the
cell behaves like any other. `%jit [flags] statement` does the same for one line.
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"%%jit: {message}\n{self.format_usage()}Run %%jit? for help.")


def _variable(name: str) -> str:
    if not name.isidentifier() or keyword.iskeyword(name):
        raise argparse.ArgumentTypeError(f"{name!r} is not a variable name")
    return name


def _parser() -> _Parser:
    parser = _Parser(
        prog="%%jit",
        description=_DESCRIPTION,
        add_help=False,
        allow_abbrev=False,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_jit_flags(parser)
    parser.add_argument(
        "-q", "--quiet", action="store_true", help="show neither explorer nor progress"
    )
    parser.add_argument(
        "--session", type=_variable, metavar="NAME", help="store the session in this variable"
    )
    parser.add_argument(
        "--bench",
        action="store_true",
        help="time the cell and each of its parts, plain and compiled, in a copy of the process",
    )
    return parser


def _marker(statement: ast.stmt) -> re.Match[str] | None:
    match statement:
        case ast.Expr(value=ast.Constant(value=str(text))):
            return _MAGIC_LINE.fullmatch(text)
    return None


def _split_line(line: str) -> tuple[str, str]:
    """The flags of `%jit`, and its statement."""
    match = _LEADING_FLAGS.match(line)
    assert match is not None
    return match[0], line[match.end() :].strip()


class JitMagic(ast.NodeTransformer):
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._open: list[tuple[Cell, argparse.Namespace]] = []
        self._marks: list[int] = []  # The length of `_open` as each running cell began.
        self._is_first_magic = False  # Otherwise the one above it runs the code, in its own way.

    def install(self) -> None:
        shell = self._shell
        # Last of the clean-ups: leading blank lines and prompts have gone by then.
        shell.input_transformers_cleanup.append(self._mark)
        shell.ast_transformers.append(self)
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)
        _show_signatures(shell.InteractiveTB)

        def jit(line: str, cell: str | None = None, local_ns: Any = None) -> object:
            __tracebackhide__ = True
            if cell is None:
                line, cell = _split_line(line)
                if not cell:
                    _parser().error("give a statement after `%jit`, or put `%%jit` on a cell")
            else:
                cell = "\n" + cell  # Its lines keep their numbers.
            return self._run(line, cell, local_ns)

        jit.__doc__ = _parser().format_help()
        shell.register_magic_function(needs_local_scope(no_var_expand(jit)), "line_cell")

    def _mark(self, lines: list[str]) -> list[str]:
        match = _MAGIC_LINE.fullmatch(lines[0]) if lines else None
        if not match:
            return lines
        try:
            self._parse(match[1] or "", "".join(lines[1:]))
        except UsageError:
            return lines  # IPython calls the registered magic, which reports it.
        return [f"{lines[0].strip()!r}\n", *lines[1:]]

    def _parse(self, line: str, body: str) -> tuple[argparse.Namespace, dict[str, Any]]:
        parser = _parser()
        if body.lstrip().startswith("%%"):
            parser.error("put it below other cell magics, directly above the code")
        try:
            flags = parser.parse_args(shlex.split(line, comments=True))
            return flags, jit_options(flags, self._shell.user_ns)
        except ValueError as error:
            parser.error(str(error))

    def visit_Module(self, module: ast.Module) -> ast.Module:
        match = _marker(module.body[0]) if module.body else None
        if match:
            mode = self._shell.ast_node_interactivity if self._is_first_magic else "last_expr"
            module.body = self._begin(match[1] or "", module.body[1:], mode)
        return module

    def _begin(self, line: str, body: list[ast.stmt], interactivity: str) -> list[ast.stmt]:
        flags, options = self._parse(line, "")
        name = ", ".join([each.name for each in body if isinstance(each, ast.FunctionDef)][:3])
        cell = Cell(
            name or ("" if flags.dynamo else "cell"),
            options,
            mute=self._mute if flags.bench else None,
        )
        self._open.append((cell, flags))
        if flags.quiet:
            progress.silence(self._shell)
        if flags.session:
            self._shell.user_ns[flags.session] = cell.session
        if flags.dynamo:
            cell.record_dynamo()
            return body
        return cell.rewrite(body, interactivity)

    def _mute(self) -> None:
        """In a forked child, whose messages ipykernel would pass on to the notebook."""
        if hasattr(self._shell, "kernel"):
            self._shell.kernel.session.send = lambda *args, **kwargs: None

    def _before_cell(self, info: Any) -> None:
        self._marks.append(len(self._open))
        self._is_first_magic = info.raw_cell.lstrip().startswith("%%jit")

    def _after_cell(self, result: Any) -> None:
        error = result and (result.error_in_exec or result.error_before_exec)
        self._close(self._marks.pop() if self._marks else 0, error)

    def _close(self, keep: int, error: BaseException | None) -> None:
        while len(self._open) > keep:
            cell, flags = self._open.pop()
            cell.close()
            cell.conclude(error)
            if cell.benchmark and error is None:
                display(*cell.benchmark.conclude())  # type: ignore[no-untyped-call]
            if not flags.quiet:
                self._show(cell.session)

    def _show(self, session: Session) -> None:
        if hasattr(self._shell, "kernel"):
            display(session)  # type: ignore[no-untyped-call]
        else:  # Printing the session itself would wait for its kernels.
            print(for_console(to_text(session.snapshot())))

    def _run(self, line: str, body: str, local_ns: dict[str, Any] | None) -> object:
        """For `%jit` and `run_cell_magic`, where no cell of IPython's is there to run the code."""
        __tracebackhide__ = True
        self._parse(line, body)
        shell, keep = self._shell, len(self._open)
        source = "\n" * body.startswith("\n") + shell.transform_cell(body)
        file = shell.compile.cache(source)
        try:
            module = shell.transform_ast(shell.compile.ast_parse(source, filename=file))
            nodes = self._begin(line, module.body, "last_expr")
            for node in nodes:
                ast.fix_missing_locations(node)
            last = nodes.pop() if nodes and isinstance(nodes[-1], ast.Expr) else None
            scopes = (shell.user_global_ns, shell.user_ns if local_ns is None else local_ns)
            exec(shell.compile(ast.Module(nodes, []), file, "exec"), *scopes)
            value = None
            if isinstance(last, ast.Expr):
                value = eval(shell.compile(ast.Expression(last.value), file, "eval"), *scopes)
        except BaseException as error:
            self._close(keep, error)
            raise
        self._close(keep, None)
        return value


def _show_signatures(formatter: Any) -> None:
    """IPython prints each frame's parameters, and fails to for a frame that was resumed."""
    format_frames = formatter.structured_traceback

    @functools.wraps(format_frames)
    def structured_traceback(kind: Any, error: Any, tb: Any = None, *args: Any, **more: Any) -> Any:
        tb = with_signatures(tb) if isinstance(tb, TracebackType) else tb
        return format_frames(kind, error, tb, *args, **more)

    formatter.structured_traceback = structured_traceback


def load(ipython: Any) -> None:
    if not any(isinstance(each, JitMagic) for each in ipython.ast_transformers):
        JitMagic(ipython).install()
