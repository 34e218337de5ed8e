"""The commands for your own agents and their transcripts: convert, diagnose, drill and serve."""

import json
import sys
import time
from contextlib import redirect_stdout, suppress
from typing import Annotated

from typer import Argument, Option, Typer

import statelab
from statelab.cli.common import SOURCE, AsJson, check_port, printable, show_on_stderr, sigterm_as_interrupt

app = Typer()
_WORKERS = "A command in quotes, a Python script, or one of the desk's workers. Default: all of the desk's."
_DRILLS = "recall, isolation, race, crash, approval or growth. Default: all."


@app.command()
def convert(file: Annotated[str, Argument(metavar="FILE", help=SOURCE)]) -> None:
    """Print a file's conversations as OpenAI-format JSON Lines."""
    for conversation in statelab.load(file):
        line = json.dumps({"id": conversation.id, "messages": conversation.messages}, ensure_ascii=False)
        # Always UTF-8, whatever the terminal's encoding. A lone surrogate becomes its JSON escape.
        sys.stdout.buffer.write(line.encode("utf-8", "backslashreplace") + b"\n")
    sys.stdout.buffer.flush()


@app.command()
def diagnose(
    source: Annotated[str, Argument(metavar="FILE_OR_RUN", help=SOURCE)], as_json: AsJson = False
) -> None:
    """Find problems with state in a run or a transcript."""
    table = statelab.diagnose(source)
    print(table.to_json(orient="records") if as_json else printable(repr(table)))
    if as_json:
        show_on_stderr(table.attrs["examined"])


@app.command()
def drill(
    workers: Annotated[list[str] | None, Argument(metavar="WORKER", help=_WORKERS)] = None,
    drills: Annotated[list[str] | None, Option("--drill", "-d", metavar="NAME", help=_DRILLS)] = None,
    timeout: Annotated[float, Option(metavar="S", help="Seconds that a worker may take to reply.")] = 60,
    as_json: AsJson = False,
) -> None:
    """Test whether real workers keep their state under failures."""
    with sigterm_as_interrupt(), redirect_stdout(sys.stderr):  # downloads print their progress
        table = statelab.drill(workers, drills, timeout=timeout)
    if as_json:
        print(table.to_json(orient="records"))
        return
    for worker, rows in table.groupby("worker", sort=False):
        lines = (f"  {row.drill:10} {row.outcome:12} {row.evidence}" for row in rows.itertuples())
        print(printable("\n".join([str(worker), *lines])))


@app.command()
def serve(
    port: Annotated[int | None, Option(metavar="N", help="Default: a free port.")] = None,
    record: Annotated[str | None, Option(metavar="NAME", help="Record the calls as this run.")] = None,
    context_limit: Annotated[int | None, Option(metavar="TOKENS", help="Refuse larger requests.")] = None,
) -> None:
    """Run the model's endpoint, for clients outside Python."""
    check_port(port)
    with sigterm_as_interrupt():
        served = statelab.endpoint(record, context_limit=context_limit, port=port or 0)
        with suppress(KeyboardInterrupt):
            print(f"OPENAI_BASE_URL={served.base_url}\nOPENAI_API_KEY={served.api_key}", flush=True)
            show_on_stderr(f"Serving {served.model} on this machine only. Ctrl+C stops it.")
            while True:
                time.sleep(3600)
