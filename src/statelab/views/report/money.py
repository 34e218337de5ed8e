"""The report's section on money: its rows, and how sure its figures are."""

from dataclasses import dataclass
from heapq import nlargest
from typing import NamedTuple

from statelab.run.model import Call, Run, Thread
from statelab.views.report.spending import RESULTS, UNSEEN, Part, Spending
from statelab.views.report.text import Cleaner, readable
from statelab.words import counted

_MOST_TOOLS, _MOST_RESULTS, _MOST_MODELS = 5, 5, 4
_LEAST_SHARE = 0.005  # of the total, for a single result to be worth naming


class Row(NamedTuple):
    name: str
    tokens: int
    dollars: float
    tools: tuple["Row", ...] = ()  # for tool results, a row for each tool


class Result(NamedTuple):
    """A tool result that was sent again and again."""

    thread: Thread
    first: Call | None
    call: str
    text: str
    tokens: int
    times: int
    dollars: float


@dataclass(frozen=True)
class Money:
    total: float
    calls: int
    label: str  # a few words on what the total rests on
    is_partial: bool  # some calls are not in the source
    kinds: list[Row]
    parts: list[Row]
    results: list[Result]
    notes: list[str]


def money_of(run: Run, spent: Spending, model: str | None, clean: Cleaner) -> Money | None:
    """None if the source has no call that can be priced."""
    if not (calls := len(spent.by_call)):
        return None
    counts = "From the provider's token counts" if spent.counts["usage"] == calls else "An estimate"
    resent = (each for each in spent.results if each[2].times > 1)
    results = [
        Result(
            thread,
            sent.first,
            clean.line(f"{sent.answers['name']}({sent.answers['arguments']})", 140)
            if sent.answers and sent.answers["name"]
            else "A result that answers no call",
            clean.line(readable(item.body), 140),
            item.tokens,
            sent.times,
            sent.dollars,
        )
        for thread, item, sent in nlargest(_MOST_RESULTS, resent, key=lambda each: each[2].dollars)
        if sent.dollars > _LEAST_SHARE * spent.total
    ]
    is_partial = any(each.lacks("calls") or each.lacks("sent") for each in run.invocations())
    kinds = sorted({"list" if prices.model else "typical" for prices in spent.prices})
    return Money(
        spent.total,
        calls,
        f"{counts}, at {' and '.join(kinds)} prices",
        is_partial or spent.lacks_summarizer,
        [Row(name, round(each.tokens), each.dollars) for name, each in spent.kinds.items() if each.tokens],
        _parts(spent, clean),
        results,
        [*_notes_on_tokens(run, spent, is_partial), *_notes_on_prices(spent, model, clean)],
    )


def _parts(spent: Spending, clean: Cleaner) -> list[Row]:
    """The most costly first. The tools that cost least share a row."""
    ranked = sorted(spent.parts.items(), key=lambda pair: -pair[1].dollars)
    rows = [Row(part.name, round(each.tokens), each.dollars) for part, each in ranked if part.tool is None]
    tools = [
        Row(clean.line(part.tool or "no known call", 60), round(each.tokens), each.dollars)
        for part, each in ranked
        if part.tool is not None
    ]
    if (others := tools[_MOST_TOOLS:])[1:]:
        tools[_MOST_TOOLS:] = [_sum(counted(len(others), "other tool"), others)]
    rows.append(_sum(RESULTS, tools)._replace(tools=tuple(tools)))
    return sorted((row for row in rows if row.tokens), key=lambda row: -row.dollars)


def _sum(name: str, rows: list[Row]) -> Row:
    return Row(name, sum(row.tokens for row in rows), sum(row.dollars for row in rows))


def _notes_on_tokens(run: Run, spent: Spending, is_partial: bool) -> list[str]:
    calls, with_usage = len(spent.by_call), spent.counts["usage"]
    notes = {
        "The source has no token counts from the provider. The tokens are counted here, in OpenAI's o200k "
        "vocabulary, and a real bill is often higher.": not with_usage,
        f"The provider's token counts are used for {with_usage:,} of {counted(calls, 'call')}. The others are "
        "estimated from those.": 0 < with_usage < calls,
        f"Cache reads are estimated for {counted(calls - spent.counts['cached'], 'call')}, from how much of each "
        "request repeats the last.": spent.counts["cached"] < calls,
        "Cache writes are estimated. Input that was not read from the cache counts as a write, unless its request is "
        "too short to be cached or the provider's cache never served the run. Then it counts as fresh input.": any(
            prices.base.cache_write != prices.base.input for prices in spent.prices
        ),
        "Each call's charge is shared out over its parts by their size, and the cache is taken to serve the start of "
        "a request.": True,
        "The source does not have the real requests, so they are rebuilt from its messages.": not run.has.requests,
        f"In {counted(len(spent.undercounts), 'call')}, the provider counted fewer tokens than the request has here, "
        "so some of the cost may be put on messages that were not sent.": spent.undercounts,
        "The source has no tool definitions, so they have no row of their own.": bool(spent.results)
        and not any(call.options_id and run.items[call.options_id].tokens for call in spent.by_call),
        "The source lacks the calls that wrote the summaries, so the real total is higher.": spent.lacks_summarizer,
        "Input that the source does not show is the rest of the provider's count. It may be a system prompt, tool "
        "definitions, or the marks between messages.": spent.parts[Part(UNSEEN)].tokens >= 1,
        f"Left out: {counted(spent.counts['failed'], 'call')} that failed.": spent.counts["failed"],
        "The recording missed some requests, so the real total is higher.": is_partial,
    }
    return [note for note, applies in notes.items() if applies]


def _notes_on_prices(spent: Spending, model: str | None, clean: Cleaner) -> list[str]:
    notes = []
    for prices in list(spent.prices)[:_MOST_MODELS]:
        rates = prices.base
        notes.append(
            f"{f'List prices of {prices.model}' if prices.model else 'Typical prices'}, in dollars per million "
            f"tokens: {rates.input:g} for fresh input, {rates.cache_write:g} for cache writes, "
            f"{rates.cache_read:g} for cache reads and {rates.output:g} for output."
            + (f" Requests of over {prices.tiers[1][0]:,} tokens cost more." if prices.tiers[1:] else "")
        )
    if len(spent.prices) > _MOST_MODELS:
        notes.append(
            f"The prices of {counted(len(spent.prices) - _MOST_MODELS, 'more model')} are not listed."
        )
    if spent.unpriced:
        names = clean.line(", ".join(filter(None, spent.unpriced)), 120)
        some = " of some threads" * (len(spent.prices) > 1)
        unknown = f"No price is known for {names}" if names else f"The source does not name the model{some}"
        notes.append(f"{unknown}. For a real model's prices, make the report again with model= or --model.")
    if model:
        notes.append("These prices were asked for, and are used whichever model made the call.")
    elif unnamed := spent.counts["unnamed"]:
        notes.append(
            f"For {counted(unnamed, 'call')} with no model's name, the thread's own model is assumed."
        )
    return notes
