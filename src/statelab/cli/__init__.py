"""The statelab command."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from statelab.cli import compare, course, measuring, runs
from statelab.cli.shared import printable
from statelab.errors import StatelabError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="statelab", description="A course on where an AI agent's state lives."
    )
    parser.add_argument("--version", action="version", version=version("statelab"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for part in (course, compare, measuring, runs):
        part.add_to(commands)
    return parser


def _tell(message: object, *_: Any, **__: Any) -> None:
    print(printable(f"statelab: {message}"), file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="replace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _tell
            return int(args.command(args) or 0)
    except (StatelabError, NotImplementedError) as error:
        _tell(str(error) or "a strategy raised NotImplementedError.")
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
