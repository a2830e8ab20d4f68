"""The `%%jit` cell magic.

An ordinary cell magic runs its body inside its own call, which spoils tracebacks and rules out
top-level `await`. So the `%%jit` line is turned into a string statement, by which an AST
transformer knows the cell, and IPython runs the rewritten cell itself.
"""

from __future__ import annotations

import argparse
import ast
import keyword
import re
import shlex
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.display import display

from tracelab.notebook import progress
from tracelab.notebook.cell import Cell
from tracelab.notebook.flags import add_jit_flags, jit_options

_MAGIC_LINE = re.compile(r"%%jit(?:\s+(.*?))?\s*", re.DOTALL)

_DESCRIPTION = """\
Compile this cell with tracelab, and show the explorer below it.

Each top-level `def` becomes a `tracelab.jit` function, and stays one for later cells. Top-level
loops and array statements are compiled too. In all else the cell behaves like any other.
"""
_WORTH_SHOWING = 0.01  # Of the cell's time.
_NOTHING_TIMED = "--bench found nothing to time: call a function, or loop, in this cell."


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
        help="time the cell plain and compiled; this runs its code repeatedly, on copies of arrays",
    )
    return parser


def _marker(statement: ast.stmt) -> re.Match[str] | None:
    match statement:
        case ast.Expr(value=ast.Constant(value=str(text))):
            return _MAGIC_LINE.fullmatch(text)
    return None


class JitMagic(ast.NodeTransformer):
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._open: list[tuple[Cell, argparse.Namespace]] = []
        self._marks: list[int] = []  # The length of `_open` as each running cell began.

    def install(self) -> None:
        shell = self._shell
        # Last of the clean-ups: leading blank lines and prompts have gone by then.
        shell.input_transformers_cleanup.append(self._mark)
        shell.ast_transformers.append(self)
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)

        def jit(line: str, cell: str) -> object:
            return self._run(line, cell)

        jit.__doc__ = _parser().format_help()
        shell.register_magic_function(jit, "cell")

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
        if not match:
            return module
        flags, options = self._parse(match[1] or "", "")
        body = module.body[1:]
        name = ", ".join([each.name for each in body if isinstance(each, ast.FunctionDef)][:3])
        cell = Cell(name or "cell", self._shell.user_global_ns, options, bench=flags.bench)
        self._open.append((cell, flags))
        if flags.quiet:
            progress.silence(self._shell)
        if flags.session:
            self._shell.user_ns[flags.session] = cell.session
        module.body = cell.rewrite(body, show_all=self._shell.ast_node_interactivity == "all")
        return module

    def _before_cell(self, _info: object) -> None:
        self._marks.append(len(self._open))

    def _after_cell(self, result: Any) -> None:
        error = result and (result.error_in_exec or result.error_before_exec)
        self._close(self._marks.pop() if self._marks else 0, error)

    def _close(self, keep: int, error: BaseException | None) -> None:
        while len(self._open) > keep:
            cell, flags = self._open.pop()
            cell.close()
            cell.conclude(error)
            total = sum(report.plain_s for report in cell.reports)
            for report in cell.reports:
                if report.plain_s >= _WORTH_SHOWING * total:
                    display(report)  # type: ignore[no-untyped-call]
            if flags.bench and error is None and (cell.untimed or not cell.reports):
                print("\n".join(cell.untimed) or _NOTHING_TIMED)
            if not flags.quiet:
                display(cell.session)  # type: ignore[no-untyped-call]

    def _run(self, line: str, body: str) -> object:
        """For `run_cell_magic`, where no cell of IPython's is there to run the code."""
        self._parse(line, body)
        shell, keep = self._shell, len(self._open)
        source = shell.transform_cell(f"%%jit {line}\n{body}")
        file = shell.compile.cache(source)
        try:
            nodes = shell.transform_ast(shell.compile.ast_parse(source, filename=file)).body
            last = nodes.pop().value if nodes and isinstance(nodes[-1], ast.Expr) else None
            scopes = (shell.user_global_ns, shell.user_ns)
            exec(shell.compile(ast.Module(nodes, []), file, "exec"), *scopes)
            value = last and eval(shell.compile(ast.Expression(last), file, "eval"), *scopes)
        except BaseException as error:
            self._close(keep, error)
            raise
        self._close(keep, None)
        return value


def load(ipython: Any) -> None:
    if not any(isinstance(each, JitMagic) for each in ipython.ast_transformers):
        JitMagic(ipython).install()
