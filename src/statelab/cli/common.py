"""Options and output that several commands share."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from typer import Option

from statelab.errors import StatelabError

SOURCE = "A transcript, trace, log or database, or the name of a sample, a public data set or a recorded run."
AsJson = Annotated[bool, Option("--json", help="Print one JSON array of rows.")]
ThreadId = Annotated[
    str | None, Option("--thread", metavar="ID", help="Read only this thread or conversation.")
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="For a file that is not Unicode, such as cp1252.")
]


def printable(text: str) -> str:
    """The text without control characters, so that a user's text cannot control the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)


def show_on_stderr(text: str) -> None:
    print(printable(text), file=sys.stderr)


def check_port(port: int | None) -> None:
    if port is not None and not 1 <= port <= 65535:
        raise StatelabError(f"--port must be from 1 to 65535, not {port}.")


@contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    """Treat SIGTERM like Ctrl+C, so that child processes are stopped and recordings are saved."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
