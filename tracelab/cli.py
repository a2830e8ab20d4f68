"""The `tracelab` command."""

from __future__ import annotations

import argparse
import ast
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import tracelab
from tracelab import disk, doctor
from tracelab.errors import TracelabError
from tracelab.notebook.cell import Cell
from tracelab.notebook.flags import add_jit_flags, jit_options
from tracelab.timeline import diff, load
from tracelab.timeline.reports import printable

_TABLES = (
    *("steps", "frames", "cells", "graphs", "guards"),
    *("breaks", "recompiles", "lines", "times", "values"),
)


def _imports_tracelab(module: ast.Module) -> bool:
    for node in ast.walk(module):
        match node:
            case ast.alias(name="tracelab") | ast.ImportFrom(module="tracelab"):
                return True
    return False


def _output(given: str | None, source: str, suffix: str) -> Path:
    """Checked and made absolute now: a script may run for long, and change directory."""
    path = Path(given or Path(source).stem + suffix).expanduser().absolute()
    if not path.parent.is_dir():
        raise TracelabError(f"cannot write {path}: there is no directory {path.parent}")
    if path.is_dir():
        raise TracelabError(f"cannot write {path}: it is a directory")
    if path.resolve() == Path(source).resolve():
        raise TracelabError(f"cannot write {path}: it is the input")
    return path


def _execute(source: bytes, file: str, cell: Cell, flags: argparse.Namespace, scope: Any) -> None:
    module = ast.parse(source, file)
    if flags.dynamo:
        cell.record_dynamo()
    # A script that uses tracelab has chosen what to compile.
    elif not _imports_tracelab(module) if flags.jit is None else flags.jit:
        module.body = cell.rewrite(module.body)
    else:
        cell.session.why_empty = "No `jit` function was called. `--jit` compiles the whole script."
    exec(compile(module, file, "exec", dont_inherit=True), scope)


def _report_failure(error: BaseException) -> int:
    """Say what Python would say, and return the status that it would."""
    if isinstance(error, SystemExit):
        if error.code is None or isinstance(error.code, int):
            return error.code or 0
        print(error.code, file=sys.stderr)
        return 1
    traceback = error.__traceback__
    while traceback and traceback.tb_frame.f_code.co_filename in (__file__, ast.__file__):
        traceback = traceback.tb_next
    sys.excepthook(type(error), error.with_traceback(traceback), traceback)
    return 130 if isinstance(error, KeyboardInterrupt) else 1


def _run(flags: argparse.Namespace) -> int:
    file = os.path.abspath(flags.script)
    source = Path(flags.script).read_bytes()
    output = _output(flags.output, flags.script, ".tracelab")
    main_module = ModuleType("__main__")
    main_module.__file__ = file
    try:
        options = jit_options(flags, {})
    except ValueError as error:
        raise TracelabError(str(error)) from None
    cell = Cell(os.path.basename(file), options)

    # The script takes over the process, as under `python`: its threads and exit handlers go on.
    sys.modules["__main__"] = main_module
    sys.argv = [flags.script, *flags.arguments]
    sys.path.insert(0, os.path.dirname(os.path.realpath(file)))
    status, process = 0, os.getpid()
    try:
        with tracelab.record() as recorded:
            cell.session.follow(recorded)
            _execute(source, file, cell, flags, vars(main_module))
    except BaseException as error:
        cell.conclude(error)
        status = _report_failure(error)
    else:
        cell.conclude(None)
    if flags.dynamo:
        cell.close()
    if os.getpid() == process:  # A child that the script forked also comes back here.
        cell.session.save(output, values=flags.values)
        print(f"{cell.session}\nSaved to {output}", file=sys.stderr)
    return status


def _show(flags: argparse.Namespace) -> int:
    session = load(flags.session)
    if flags.table:
        table = getattr(session, flags.table)
        text = f"No {flags.table}." if table.empty else table.to_string(index=False)
    elif flags.step is not None:
        try:
            text = str(session.state(flags.step))
        except IndexError as error:
            raise TracelabError(str(error)) from None
    else:
        text = session.to_markdown() if flags.markdown else str(session)
    print(printable(text))
    return 0


def _html(flags: argparse.Namespace) -> int:
    session = load(flags.session)
    output = _output(flags.output, flags.session, ".html")
    session.to_html(output)
    print(f"Saved to {output}")
    return 0


def _diff(flags: argparse.Namespace) -> int:
    changes = diff(load(flags.before), load(flags.after))
    print("No differences." if changes.empty else printable(changes.to_string(index=False)))
    return 0


def _cache(flags: argparse.Namespace) -> int:
    if flags.action == "clear":
        print(f"Removed {disk.clear():,} entries from {disk.directory()}")
    else:
        info = disk.info()
        print(f"directory  {info.directory}\nentries    {info.entries:,}")
        print(f"size       {info.size / 2**20:.2f} MiB of at most {info.limit / 2**20:.0f} MiB")
    return 0


def _doctor(flags: argparse.Namespace) -> int:
    return doctor.main()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tracelab", description=tracelab.__doc__)
    parser.add_argument("--version", action="version", version=f"tracelab {tracelab.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, handler: Any, text: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        added.set_defaults(handler=handler)
        return added

    run = command("run", _run, "run a script and save its session, also if it fails")
    run.epilog = "Other arguments, and all after --, go to the script."
    run.add_argument("script")
    run.add_argument("-o", "--output", help="the file to write (default: SCRIPT.tracelab)")
    run.add_argument(
        "--no-values", dest="values", action="store_false", help="leave out strings and numbers"
    )
    run.add_argument(
        "--jit",
        action=argparse.BooleanOptionalAction,
        help="compile the script like a %%%%jit cell, with the flags below"
        " (default: unless it imports tracelab)",
    )
    add_jit_flags(run)

    show = command("show", _show, "print the summary of a session")
    show.add_argument("session")
    part = show.add_mutually_exclusive_group()
    part.add_argument("--table", choices=_TABLES, help="print this table instead")
    part.add_argument("--step", type=int, help="print the state before this step instead")
    part.add_argument("--markdown", action="store_true", help="print a bug report instead")

    html = command("html", _html, "write a session as one page that works offline")
    html.add_argument("session")
    html.add_argument("-o", "--output", help="the file to write (default: SESSION.html)")

    changes = command("diff", _diff, "list the breaks, guards and graphs that came or went")
    changes.add_argument("before")
    changes.add_argument("after")

    cache = command("cache", _cache, "inspect or empty the disk cache of kernels")
    cache.add_argument("action", choices=("info", "clear"))

    command("doctor", _doctor, "check this machine, and print text for a bug report")
    return parser


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = _parser()
    if arguments[:1] != ["run"]:
        return parser.parse_args(arguments)
    end = arguments.index("--") if "--" in arguments else len(arguments)
    flags, unknown = parser.parse_known_args(arguments[:end])
    flags.arguments = unknown + arguments[end + 1 :]
    return flags


def main(arguments: Sequence[str] | None = None) -> int:
    flags = _parse(list(sys.argv[1:] if arguments is None else arguments))
    if flags.command != "run" and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The console may not be UTF-8.
    try:
        status: int = flags.handler(flags)
    except BrokenPipeError:  # As in `tracelab show --table steps | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except TracelabError as error:
        problem = str(error)
    else:
        return status
    print(f"tracelab: {printable(problem)}", file=sys.stderr)
    return 1
