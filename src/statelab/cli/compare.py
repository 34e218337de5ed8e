"""The compare command, and its table for a terminal of 80 columns."""

import argparse
import sys
import textwrap
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import statelab
from statelab.cli.shared import SOURCE, Commands, printable
from statelab.errors import StatelabError

_WIDTH = 79
_OPTIONS = (
    "strategies",
    "tokenizer",
    "model",
    "price",
    "cache_discount",
    "max_calls",
    "jobs",
    "per_conversation",
)


def _compare(args: argparse.Namespace) -> int:
    from statelab.compare.baseline import read_baseline, regressions

    options: dict[str, Any] = {key: value for key in _OPTIONS if (value := getattr(args, key)) is not None}
    for option, wanted in (("summarizer", args.model_summaries), ("ask", args.ask)):
        options |= {option: statelab.chat_model()} if wanted else {}
    if args.plot and not args.plot.parent.is_dir():
        raise StatelabError(f"Cannot write {args.plot}: there is no folder {args.plot.parent}.")
    if args.per_conversation and (args.baseline or args.plot):
        raise StatelabError(
            "--baseline and --plot need a row for each strategy. Leave out --per-conversation."
        )
    if baseline := args.baseline and read_baseline(args.baseline):
        if "strategies" not in options and (files := [name for name in baseline if ".py:" in name]):
            raise StatelabError(f"A baseline never runs a file by itself. Name it with -s {files[0]}.")
        options.setdefault("strategies", list(baseline))
    with redirect_stdout(sys.stderr):  # a user's strategy may print
        table = statelab.compare(args.files, **options)
    shown = statelab.lost() if args.lost else table
    if args.json:
        print(shown.to_json(orient="records"))
    elif args.lost:
        print(printable(shown.to_string(index=False, na_rep="-")) if len(shown) else "Nothing was lost.")
    else:
        print(printable(_report(table.to_dict("records"))))
    if args.plot:
        try:
            statelab.plot_tradeoff(table).savefig(args.plot, dpi=150)
        except (OSError, ValueError) as error:
            raise StatelabError(f"Cannot write {args.plot}: {error}") from None
    worse = list(regressions(baseline, table.to_dict("records"))) if baseline else []
    for line in worse:
        print(printable(f"Worse than the baseline. {line}"), file=sys.stderr)
    return int(bool(worse))


def _share(part: float, whole: int, digits: int = 1) -> str:
    """Never rounded up to 100%."""
    if not whole or part != part:
        return "-"
    return "100%" if part == whole else f"{min(100 * part / whole, 100 - 10**-digits):.{digits}f}%"


def _cells(row: dict[str, Any], offloads: bool) -> dict[str, str]:
    low, high = (_share(row[key], row["probes"], 0) for key in ("kept_low", "kept_high"))
    judged = {"right": _share(row["correct"], row["asked"], 0)} if "asked" in row else {}
    return {
        "kept": _share(row["kept"], row["probes"]),
        "range": low if low == high else f"{low[:-1]}-{high}",
        "visible": _share(row["visible"], row["probes"]),
        "linked": _share(row["linked"], row["links"]),
        "rules": _share(row["rules_kept"], row["rules"], 0),
        **({"by read": _share(row["offloaded"], row["probes"])} if offloads else {}),
        **judged,
        "no ask": f"{row['no_request']:,}",
        "invalid": f"{row['invalid']:,}",
        "bill": f"${row['bill']:,.{2 if row['bill'] >= 1 else 4}f}",
    }


def _table(rows: list[dict[str, Any]], offloads: bool) -> list[str]:
    cells = [_cells(row, offloads) for row in rows]
    widths = {name: 2 + max(len(name), *(len(each[name]) for each in cells)) for name in cells[0]}
    room = min(_WIDTH - sum(widths.values()), max(8, *(len(row["strategy"]) for row in rows)))
    lines = ["strategy".ljust(room) + "".join(name.rjust(width) for name, width in widths.items())]
    for row, each in zip(rows, cells, strict=True):
        name = row["strategy"]
        lines += [name] * (len(name) > room)  # a long name has a line of its own
        lines.append(
            (name if len(name) <= room else "").ljust(room)
            + "".join(map(str.rjust, each.values(), widths.values()))
        )
    return lines


def _report(rows: list[dict[str, Any]]) -> str:
    offloads = any(row["offloaded"] for row in rows)
    groups: dict[str | None, list[dict[str, Any]]] = {}
    for row in rows:
        groups.setdefault(row.get("conversation"), []).append(row)
    lines = [
        line
        for name, own in groups.items()
        for line in (*([name] if name else []), *_table(own, offloads), "")
    ]

    def total(key: str) -> int:
        return sum(own[0].get(key, 0) for own in groups.values())

    measured = "; ".join(dict.fromkeys(part for row in rows for part in row["measured"].split("; ")))
    legend = {
        "kept": f"Of {total('probes'):,} facts needed later, those still sent with what they are. "
        f"The facts: {measured}.",
        "range": "Where kept would fall, 95 times in 100, on other such conversations.",
        "visible": "Those facts that were sent at all, even with nothing to explain them.",
        "linked": f"Of {total('links'):,} that were picked out from others of their kind, "
        "those sent with what tells them apart.",
        "rules": "How often the user's earlier rules and corrections were sent whole.",
        "by read": "Facts that were not in sight, but behind a handle. Reading them is in the bill.",
        "right": f"Of {total('asked'):,} asked, the model's right answers. "
        f"With everything sent: {total('correct_full'):,}.",
        "no ask": f"Of {total('calls'):,} requests, those without the user's latest message.",
        "invalid": "Those that OpenAI, Anthropic or Gemini would refuse.",
        "bill": f"Estimated. {rows[0]['assumed']}",
    }
    for name in _cells(rows[0], offloads):
        lines += textwrap.wrap(legend[name], _WIDTH, initial_indent=name.ljust(9), subsequent_indent=" " * 9)
    return "\n".join([*lines, "A dash means that there was nothing to measure. --json has the token counts."])


def add_to(commands: Commands) -> None:
    compare = commands.add_parser("compare", help="what each history strategy would cost, and forget")
    add = compare.add_argument
    add("files", metavar="FILE", nargs="+", help=SOURCE)
    add(
        "-s",
        "--strategy",
        dest="strategies",
        metavar="SPEC",
        action="append",
        help="full, compact:T, ledger:T, trim:T, summary:T, retrieve:T, offload:T, last:N, mask:N, langchain-trim:T, "
        "langchain-summary:T, langchain-clear:T, agno-history:N, agno-summary:N "
        "or file.py:function; join with + for a pipeline; repeat it for each",
    )
    add("--tokenizer", choices=["o200k", "chars4"], help="default: o200k")
    add(
        "--model",
        metavar="NAME",
        help="use this model's prices (default: the transcript's model, if it names one)",
    )
    add("--price", type=float, help="of a million tokens sent (default: the model's, or 2)")
    add(
        "--cache-discount",
        type=float,
        metavar="SHARE",
        help="saved on a cached token (default: the model's, or 0.9)",
    )
    add("--model-summaries", action="store_true", help="have the model in STATELAB_MODEL write the summaries")
    add("--ask", action="store_true", help="ask that model for a sample of the facts, and score its answers")
    add("--max-calls", type=int, metavar="N", help="allow this many calls to a real model (default: 20)")
    add("--jobs", type=int, metavar="N", help="use this many processes, or -1 for one on each core")
    add("--per-conversation", action="store_true", help="a row for each conversation and strategy")
    add(
        "--baseline",
        type=Path,
        metavar="JSON",
        help="exit 1 if a strategy does worse than in this --json output",
    )
    add("--lost", action="store_true", help="list each fact that was lost, in place of the table")
    add("--json", action="store_true", help="print one JSON array of rows")
    add("--plot", type=Path, metavar="PNG", help="also draw cost against facts kept")
    compare.set_defaults(command=_compare)
