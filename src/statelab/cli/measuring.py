"""The commands that read and judge: convert, diagnose and drill."""

import argparse
import json
import signal
import sys
from contextlib import redirect_stdout

import statelab
from statelab.cli.shared import SOURCE, Commands, printable


def _convert(args: argparse.Namespace) -> None:
    for conversation in statelab.load(args.file):
        line = json.dumps({"id": conversation.id, "messages": conversation.messages}, ensure_ascii=False)
        # UTF-8 whatever the terminal's encoding; a lone surrogate becomes its JSON escape.
        sys.stdout.buffer.write(line.encode("utf-8", "backslashreplace") + b"\n")
    sys.stdout.buffer.flush()


def _diagnose(args: argparse.Namespace) -> None:
    table = statelab.diagnose(args.source)
    print(table.to_json(orient="records") if args.json else printable(repr(table)))
    if args.json:
        print(table.attrs["examined"], file=sys.stderr)


def _drill(args: argparse.Namespace) -> None:
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers are stopped
    try:
        with redirect_stdout(sys.stderr):  # what is being downloaded
            table = statelab.drill(args.workers or None, args.drills, timeout=args.timeout)
    finally:
        signal.signal(signal.SIGTERM, before)
    if args.json:
        print(table.to_json(orient="records"))
        return
    for worker, rows in table.groupby("worker", sort=False):
        lines = (f"  {row.drill:10} {row.outcome:12} {row.evidence}" for row in rows.itertuples())
        print(printable("\n".join([str(worker), *lines])))


def add_to(commands: Commands) -> None:
    convert = commands.add_parser(
        "convert", help="print what is read from a file, as OpenAI-format JSON Lines"
    )
    convert.add_argument("file", metavar="FILE", help=SOURCE)
    convert.set_defaults(command=_convert)

    diagnose = commands.add_parser("diagnose", help="find the faults of state in a run or a transcript")
    diagnose.add_argument("source", metavar="FILE_OR_RUN", help=SOURCE)
    diagnose.add_argument("--json", action="store_true", help="print one JSON array of rows")
    diagnose.set_defaults(command=_diagnose)

    drill = commands.add_parser("drill", help="break real workers, and see whether their state holds")
    add = drill.add_argument
    add(
        "workers",
        metavar="WORKER",
        nargs="*",
        help="a command in quotes, a Python script, or one of the desk's workers (default: all of those)",
    )
    add(
        "-d",
        "--drill",
        dest="drills",
        metavar="NAME",
        action="append",
        help="recall, isolation, race, crash, approval or growth (default: all)",
    )
    add(
        "--timeout",
        type=float,
        default=60,
        metavar="S",
        help="seconds that a worker may take to reply (default: 60)",
    )
    add("--json", action="store_true", help="print one JSON array of rows")
    drill.set_defaults(command=_drill)
