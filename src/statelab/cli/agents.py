"""The commands for your own agents and their transcripts: threads, convert, diagnose, drill and serve."""

import json
import sys
import time
from contextlib import redirect_stdout, suppress
from typing import Annotated, Literal

from typer import Argument, Option, Typer

import statelab
from statelab.cli.common import (
    SOURCE,
    AsJson,
    Encoding,
    ThreadId,
    check_port,
    printable,
    show_on_stderr,
    sigterm_as_interrupt,
)

app = Typer()
_WORKERS = "A command in quotes, a Python script, or one of the desk's workers. Default: all of the desk's."
_FAIL_ON = "Exit 1 if a finding is at least this serious."
_DRILLS = "recall, isolation, race, crash, approval or growth. Default: all."


@app.command()
def threads(
    source: Annotated[str, Argument(metavar="SOURCE", help=SOURCE)],
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """List the threads of a database, or the conversations of a file."""
    table = statelab.threads(source, encoding=encoding)
    print(
        table.to_json(orient="records", date_format="iso")
        if as_json
        else printable(table.to_string(index=False, na_rep="-"))
    )


@app.command()
def convert(
    file: Annotated[str, Argument(metavar="FILE", help=SOURCE)],
    thread_id: ThreadId = None,
    encoding: Encoding = None,
) -> None:
    """Print a file's conversations as OpenAI-format JSON Lines."""
    for conversation in statelab.load(file, thread_id=thread_id, encoding=encoding):
        line = json.dumps({"id": conversation.id, "messages": conversation.messages}, ensure_ascii=False)
        # Always UTF-8, whatever the terminal's encoding. A lone surrogate becomes its JSON escape.
        sys.stdout.buffer.write(line.encode("utf-8", "backslashreplace") + b"\n")
    sys.stdout.buffer.flush()


@app.command()
def diagnose(
    source: Annotated[str, Argument(metavar="SOURCE", help=SOURCE)],
    thread_id: ThreadId = None,
    encoding: Encoding = None,
    fail_on: Annotated[Literal["error", "warning"] | None, Option(help=_FAIL_ON)] = None,
    as_json: AsJson = False,
) -> int:
    """Find problems with state in a run, a database, a trace or a transcript."""
    from statelab.diagnose.findings import SEVERITIES
    from statelab.readers.load import load_run

    table = statelab.diagnose(load_run(source, thread_id, encoding))
    print(table.to_json(orient="records") if as_json else printable(repr(table)))
    if as_json:
        show_on_stderr(table.attrs["examined"])
    failing = SEVERITIES[: SEVERITIES.index(fail_on) + 1] if fail_on else ()
    return int(table["severity"].isin(failing).any())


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
