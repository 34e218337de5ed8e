"""The tables of docs/strategies.md: each strategy on the half of each public data set that was not tuned on.

With --tuned, on the other half.
"""

import os
import statistics
import sys
import tempfile
import warnings
from dataclasses import replace
from typing import Any

from controls import controls

import statelab

HALF = 0 if "--tuned" in sys.argv else 1
CHARGED = {"input": 2, "cached": 0.2, "output": 12}  # for a million tokens, on the coding runs


def share(part: int, whole: int) -> str:
    return f"{part / whole:.1%}"


def kept(row: Any) -> str:
    return (
        f"{share(row.kept, row.probes)} ({row.kept_low / row.probes:.0%} to {row.kept_high / row.probes:.0%})"
    )


def table(title: str, conversations: Any, specs: list[Any], columns: dict[str, Any], **options: Any) -> None:
    rows = list(statelab.compare(conversations, specs, **options).itertuples())
    first = rows[0]
    print(
        f"\n{title}: {len(conversations)} runs, {first.calls:,} calls, {first.probes:,} probes, {first.links} links"
    )
    print(f"\n| Strategy | {' | '.join(columns)} |\n|---{'|---' * len(columns)}|")
    for row in rows:
        print(
            f"| `{row.strategy}` | {' | '.join(cell(row, first) for cell in columns.values())} |", flush=True
        )


KEPT = {"Kept": lambda row, _: kept(row), "Visible": lambda row, _: share(row.visible, row.probes)}
LINKED = {"Linked": lambda row, _: share(row.linked, row.links)}
RULES = {"Rules": lambda row, _: share(row.rules_kept, row.rules)}
FAULTS = {"No request": lambda row, _: f"{row.no_request:,}", "Invalid": lambda row, _: f"{row.invalid:,}"}
BILLS = {
    "Input": lambda row, full: f"{row.tokens_billed / full.tokens_billed:.2f}",
    "Bill": lambda row, _: f"${row.bill:.2f}",
}


def only_in_results() -> None:
    """Count losses of probes that only a tool result held. These are what mask:0, which hides every result, loses."""
    lost = statelab.lost().query("kind != 'rule'").set_index(["conversation", "message", "fact"])
    hard = lost.index[lost["strategy"] == "mask:0"]
    print(f"\nOf the {len(hard)} probes that only a tool result held, these were lost:")
    print(lost[lost.index.isin(hard)].groupby("strategy", sort=False).size().to_string())


def charge(run: Any) -> float:
    tokens = (
        {"input": usage.input - usage.cached, "cached": usage.cached, "output": usage.output}
        for usage in run.usage.values()
    )
    return sum(CHARGED[kind] * number for each in tokens for kind, number in each.items()) / 1e6


def check_bills(runs: list[Any]) -> None:
    estimate = statelab.compare(runs, "full")["bill"].item()
    print(f"\nCharged ${sum(map(charge, runs)):.2f}; estimated ${estimate:.2f}")
    for half in (0, 1):
        hidden = [replace(run, usage={}) if number % 2 == half else run for number, run in enumerate(runs)]
        bills = statelab.compare(hidden, "full", per_conversation=True)["bill"][half::2].tolist()
        real = [charge(run) for run in runs[half::2]]
        errors = [abs(bill / each - 1) for bill, each in zip(bills, real, strict=True)]
        total, median = sum(bills) / sum(real) - 1, statistics.median(errors)
        print(f"Half {half}, predicted from the other: {total:+.1%}; median run {median:.0%}")
    bare = [replace(run, usage={}) for run in runs]
    print(f"With no usage at all: ${statelab.compare(bare, 'full')['bill'].item():.2f}")


with tempfile.TemporaryDirectory() as os.environ["STATELAB_HOME"], warnings.catch_warnings(action="ignore"):
    coding = statelab.load("swe-bench")
    specs = [
        "full",
        "compact:8000",
        "compact:16000",
        "compact:4000",
        "offload:500",
        "trim:8000",
        "trim:3000",
        "mask:3",
        "mask:1",
        "mask:0",
    ]
    specs += [
        "langchain-trim:8000",
        "langchain-trim:2000",
        "langchain-clear:8000",
        "langchain-summary:8000",
        "langchain-summary:16000",
    ]
    reads = {"By a read": lambda row, _: share(row.offloaded, row.probes) if row.offloaded else ""}
    table("swe-bench", coding[HALF::2], specs, KEPT | reads | RULES | FAULTS | BILLS)
    only_in_results()
    check_bills(coding)

    support = [run for run in statelab.load("tau-bench") if int(run.id.split("-")[1]) % 2 == HALF]
    specs = [
        "full",
        "ledger:500",
        "compact:500",
        "retrieve:500",
        "summary:500",
        "trim:500",
        "mask:3",
        "agno-history:3",
    ]
    specs += ["langchain-trim:500", *controls(500)]
    columns = KEPT | LINKED | RULES | FAULTS | BILLS
    table("tau-bench", support, specs, columns, tokenizer="chars4")
    table("tau-bench, counted with o200k", support, ["full", "ledger:500", "ledger:700", "trim:500"], columns)

    chats = statelab.load("locomo")[5 * HALF :][:5]
    table("LoCoMo", chats, ["full", "retrieve:2000", "trim:2000"], KEPT, tokenizer="chars4")
