"""What several commands need."""

import argparse
from typing import TypeAlias

from statelab.errors import StatelabError

SOURCE = "a transcript, or the name of a sample, a public data set or a recorded run"
Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def printable(text: str) -> str:
    """A transcript's text must not be able to drive the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)


def check_port(port: int | None) -> None:
    if port is not None and not 1 <= port <= 65535:
        raise StatelabError(f"--port must be from 1 to 65535, not {port}.")
