"""The commands that read and judge: compare, convert, diagnose and drill."""

import argparse
import json
import signal
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import statelab
from statelab.cli.shared import Commands, printable
from statelab.errors import StatelabError

_SOURCE = "a transcript, or the name of a sample, a public data set or a recorded run"
_TABLE = [
    "strategy",
    "kept",
    "tokens_sent",
    "tokens_peak",
    "tokens_overhead",
    "cost",
    "cost_cached",
    "invalid",
]


def _convert(args: argparse.Namespace) -> None:
    for conversation in statelab.load(args.file):
        line = json.dumps({"id": conversation.id, "messages": conversation.messages}, ensure_ascii=False)
        # UTF-8 whatever the terminal's encoding; a lone surrogate becomes its JSON escape.
        sys.stdout.buffer.write(line.encode("utf-8", "backslashreplace") + b"\n")
    sys.stdout.buffer.flush()


def _compare(args: argparse.Namespace) -> None:
    options: dict[str, Any] = {
        key: value
        for key in ("strategies", "tokenizer", "price", "cache_discount", "max_calls")
        if (value := getattr(args, key)) is not None
    }
    for option, wanted in (("summarizer", args.model_summaries), ("ask", args.ask)):
        options |= {option: statelab.chat_model()} if wanted else {}
    if args.plot and not args.plot.parent.is_dir():
        raise StatelabError(f"Cannot write {args.plot}: there is no folder {args.plot.parent}.")
    with redirect_stdout(sys.stderr):  # a user's strategy may print
        table = statelab.compare(args.files, **options)
    shown = statelab.lost() if args.lost else table
    if args.json:
        print(shown.to_json(orient="records"))
    elif args.lost:
        print(printable(shown.to_string(index=False, na_rep="-")) if len(shown) else "Nothing was lost.")
    else:
        _print_table(table)
    if args.plot:
        try:
            statelab.plot_tradeoff(table).savefig(args.plot, dpi=150)
        except (OSError, ValueError) as error:
            raise StatelabError(f"Cannot write {args.plot}: {error}") from None


def _print_table(table: Any) -> None:
    columns = _TABLE + [column for column in ("asked", "correct") if column in table]
    formats = {c: "{:,}".format for c in columns if c.startswith("tokens")} | dict.fromkeys(
        _TABLE[5:7], "{:.4f}".format
    )
    print(printable(table[columns].to_string(index=False, formatters=formats)))
    first = table.iloc[0]
    print(f"\n{first['calls']:,} model calls and {first['probes']:,} facts. Measured: {first['measured']}.")
    print(
        "cost_cached is a lower bound: it assumes that every repeated prefix is found in the provider's cache."
    )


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
    compare = commands.add_parser("compare", help="what each history strategy would cost, and forget")
    add = compare.add_argument
    add("files", metavar="FILE", nargs="+", help=_SOURCE)
    add(
        "-s",
        "--strategy",
        dest="strategies",
        metavar="SPEC",
        action="append",
        help="full, last:N, mask:N, trim:T, summary:T, ledger:T, retrieve:T, langchain-trim:T, "
        "langchain-summary:T, langchain-clear:T, agno-history:N, agno-summary:N "
        "or file.py:function; repeat it for each",
    )
    add("--tokenizer", choices=["o200k", "chars4"], help="default: o200k")
    add("--price", type=float, help="of a million tokens sent (default: 2)")
    add("--cache-discount", type=float, metavar="SHARE", help="saved on a cached token (default: 0.9)")
    add("--model-summaries", action="store_true", help="have the model in STATELAB_MODEL write the summaries")
    add("--ask", action="store_true", help="put the probes' questions to that model, and score its answers")
    add("--max-calls", type=int, metavar="N", help="allow this many calls to a real model (default: 20)")
    add("--lost", action="store_true", help="list each fact that was lost, in place of the table")
    add("--json", action="store_true", help="print one JSON array of rows")
    add("--plot", type=Path, metavar="PNG", help="also draw cost against facts kept")
    compare.set_defaults(command=_compare)

    convert = commands.add_parser(
        "convert", help="print what is read from a file, as OpenAI-format JSON Lines"
    )
    convert.add_argument("file", metavar="FILE", help=_SOURCE)
    convert.set_defaults(command=_convert)

    diagnose = commands.add_parser("diagnose", help="find the faults of state in a run or a transcript")
    diagnose.add_argument("source", metavar="FILE_OR_RUN", help=_SOURCE)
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
