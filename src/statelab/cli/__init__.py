"""The statelab command. Each command imports what it needs when it runs, so that --help stays quick."""

import errno
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from statelab.cli import agents, compare, course, database, report
from statelab.cli.common import show_on_stderr
from statelab.errors import StatelabError

app = typer.Typer(
    add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]}
)
for module in (course, compare, report, agents, database):
    app.add_typer(module.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(version("statelab"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A course on where an AI agent's state lives."""


def _is_closed_pipe(error: OSError) -> bool:
    """Whether the reader, such as `head`, has closed the pipe. Windows reports that as an invalid argument."""
    on_windows = sys.platform == "win32" and error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or on_windows


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code."""
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="replace")
    # Calling app() would install Typer's own tracebacks, and exit with 1 on a closed pipe.
    command, arguments = typer.main.get_command(app), list(sys.argv[1:] if argv is None else argv)
    try:
        with warnings.catch_warnings(), command.make_context("statelab", arguments) as context:
            warnings.showwarning = lambda message, *_, **__: show_on_stderr(f"statelab: {message}")
            return int(command.invoke(context) or 0)
    except typer.Exit as done:
        return done.exit_code
    except typer.TyperException as error:
        show_on_stderr(f"statelab: {error.format_message()} (--help shows the usage.)")
        return error.exit_code
    except (StatelabError, NotImplementedError) as error:
        show_on_stderr(f"statelab: {str(error) or 'a strategy raised NotImplementedError.'}")
        return 1
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        if not _is_closed_pipe(error):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
