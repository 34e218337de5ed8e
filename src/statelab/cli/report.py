"""The report command."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import statelab
from statelab.cli.common import SOURCE, Encoding, ThreadId, printable

app = Typer()
_SPECS = "A strategy, as for the compare command. Repeat -s for each. Default: a few, sized for this run."
_MODEL = "Use this model's prices. Default: the source's model, if it names one."


@app.command()
def report(
    source: Annotated[str, Argument(metavar="SOURCE", help=SOURCE)],
    out: Annotated[Path, Option(metavar="FILE", help="The page to write.")] = Path("report.html"),
    thread_id: ThreadId = None,
    encoding: Encoding = None,
    strategies: Annotated[list[str] | None, Option("--strategy", "-s", metavar="SPEC", help=_SPECS)] = None,
    model: Annotated[str | None, Option(metavar="NAME", help=_MODEL)] = None,
) -> None:
    """Write a web page on what went wrong, and what it cost."""
    with redirect_stdout(sys.stderr):  # a user's strategy may print
        path = statelab.report(
            source, out, thread_id=thread_id, strategies=strategies, model=model, encoding=encoding
        )
    print(printable(str(path)))
