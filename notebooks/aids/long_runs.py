"""A long run, call by call: what each request held, and how much of it a prefix cache could serve."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

import statelab
from statelab.course.kit import count_tokens, translate

Message = dict[str, Any]
CACHE_SECONDS = 300  # how long compare() takes a cache to last


def requests_under(run: Any, strategy: Any) -> Iterator[tuple[int, list[Message]]]:
    """For each model call, the position of its reply and the request that the strategy would have sent."""
    memo = None
    for at, message in enumerate(run.messages):
        if message["role"] == "assistant":
            request, memo = statelab.apply(strategy, run.messages[:at], memo)
            yield at, request


def cache_use(run: Any, strategy: Any) -> pd.DataFrame:
    """A row for each model call: its cached and uncached tokens, and the events that cost it the cache."""
    rows, previous, time_before = [], [], None
    for at, request in requests_under(run, strategy):
        same = [old == new for old, new in zip(previous, request, strict=False)]
        shared, time = [*same, False].index(False), run.times.get(at, run.times.get(at - 1))
        expired = None not in (time, time_before) and time - time_before > CACHE_SECONDS
        cached = 0 if expired else count_tokens(request[:shared])
        rows.append((cached, count_tokens(request) - cached, shared < len(previous), expired))
        previous, time_before = request, time
    calls = pd.RangeIndex(1, len(rows) + 1, name="call")
    return pd.DataFrame(rows, calls, ["cached", "uncached", "changed", "expired"])


def with_pauses(run: Any, every: int | None) -> Any:
    """The same run, with a pause that outlasts the cache after every so many model calls. None means no pause."""
    replies = [at for at, message in enumerate(run.messages) if message["role"] == "assistant"]
    times = {at: call // every * 2 * CACHE_SECONDS for call, at in enumerate(replies)} if every else {}
    return replace(run, times=times)


def _arguments(message: Message) -> list[dict[str, Any]]:
    return [json.loads(call["function"]["arguments"]) for call in message.get("tool_calls") or ()]


def edits_in_view(run: Any, strategy: Any) -> int:
    """How many edits followed a request with every line that they replace. That text is their `old` argument."""
    seen = 0
    for at, request in requests_under(run, strategy):
        for old in [arguments["old"] for arguments in _arguments(run.messages[at]) if "old" in arguments]:
            said = [message.get("content") or "" for message in request]
            written = [str(value) for m in request for each in _arguments(m) for value in each.values()]
            text = "\n".join(said + written)
            seen += all(line.strip() in text for line in old.splitlines())
    return seen


def against_full(table: pd.DataFrame) -> str:
    """In sentences, how each row of a comparison differs from its first row, which is `full`."""
    full, *others = table.itertuples()
    bill = translate("under $0.01") if full.bill < 0.01 else f"${full.bill:,.2f}"
    lines = [translate("Sending everything: {bill} for {calls:,} model calls.", bill=bill, calls=full.calls)]
    unused = []
    for row in others:
        if (row.tokens_sent, row.tokens_cached) == (full.tokens_sent, full.tokens_cached):
            unused.append(row.strategy)
            continue
        change = round(100 * (row.bill / full.bill - 1)) if full.bill else 0
        if change > 0:
            line = translate("{strategy} costs {percent}% more", strategy=row.strategy, percent=change)
        elif change < 0:
            line = translate("{strategy} costs {percent}% less", strategy=row.strategy, percent=-change)
        else:
            line = translate("{strategy} costs about the same", strategy=row.strategy)
        if row.probes:
            line = translate(
                "{cost}, and keeps {kept:,} of {probes:,} needed values",
                cost=line,
                kept=row.kept,
                probes=row.probes,
            )
        lines.append(f"{line}.")
    if unused:
        lines.append(
            translate("Nothing in this run is shortened by {strategies}.", strategies=", ".join(unused))
        )
        lines.append(
            translate(
                "Its largest request has {tokens:,} tokens. Try a longer run, or smaller limits.",
                tokens=full.tokens_peak,
            )
        )
    return "\n".join(lines)
