"""Comparing strategies on conversations: what each costs, and what it forgets."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from statelab.analysis.replay import Replay, Setup, Tally
from statelab.analysis.scoring import MEASURES, Case, cases
from statelab.conversation.messages import Conversation
from statelab.conversation.tokens import tokenizer_named
from statelab.errors import StatelabError
from statelab.frameworks.paid_calls import CallBudget
from statelab.frameworks.specs import Spec, strategy
from statelab.frameworks.summarizers import summarizer_for
from statelab.frameworks.untraced import untraced
from statelab.readers.load import load
from statelab.store.queries import sql
from statelab.store.secrets import Redactor
from statelab.store.writer import append, new_id, now
from statelab.strategies.history import Embeddings, Strategy

DEFAULT_STRATEGIES = (
    "full",
    "last:10",
    "mask:3",
    "trim:2000",
    "summary:2000",
    "ledger:2000",
    "retrieve:2000",
)
PRICE, CACHE_DISCOUNT, MAX_CALLS = 2.0, 0.9, 20


def compare(
    conversations: Any,
    strategies: Spec | Sequence[Spec] = DEFAULT_STRATEGIES,
    *,
    tokenizer: str = "o200k",
    price: float = PRICE,
    cache_discount: float = CACHE_DISCOUNT,
    summarizer: Any = None,
    embeddings: Embeddings | None = None,
    ask: Any = None,
    max_calls: int = MAX_CALLS,
    name: str = "comparison",
) -> pd.DataFrame:
    """A row for each strategy: its tokens and cost over all the model calls, and the facts that it kept.

    `price` is for a million tokens sent, and `cache_discount` is the share of it that a cached token saves.
    `summarizer` is a chat model or a function from text to text; `ask` is a chat model to put the probes to.
    More than `max_calls` uncached calls to a real model are refused. lost(name) lists what was forgotten.
    """
    if not (isinstance(price, int | float) and 0 <= price < float("inf")):
        raise StatelabError(f"The price of a million tokens must be 0 or more, not {price!r}.")
    if not (isinstance(cache_discount, int | float) and 0 <= cache_discount <= 1):
        raise StatelabError(
            f"The cache discount is a share from 0 to 1, such as 0.9, not {cache_discount!r}."
        )
    comparison_id = new_id()
    chosen, count, purse = (
        named(strategies),
        tokenizer_named(tokenizer),
        CallBudget(max_calls, comparison_id, str(name)),
    )
    setup = Setup(count, summarizer_for(summarizer, count, purse.ask), embeddings, ask and purse.ask(ask))
    prepared = cases(as_conversations(conversations), count)
    if purse.in_use:
        purse.rehearsing = True
        _tallies(prepared, [s for s in chosen if s.summarizes or ask], setup, purse, "Counting model calls")
        purse.rehearsing = False
        if (calls := len(purse.foreseen)) > max_calls:
            enough = calls + calls // 4  # a real model's summaries fill the budget at their own pace
            raise StatelabError(
                f"This would make about {calls:,} calls to the model, which may be paid. "
                f"To go ahead, pass max_calls={enough} (on the command line, --max-calls {enough})."
            )
    tallies = _tallies(prepared, chosen, setup, purse, "Comparing")
    rows = [row_of(label, tally, price, cache_discount, ask is not None) for label, tally in tallies.items()]
    settings = {"tokenizer": tokenizer, "price": price, "cache_discount": cache_discount}
    _store(comparison_id, name, {**settings, "conversations": len(prepared)}, rows, tallies)
    return pd.DataFrame(rows)


def as_conversations(given: Any) -> list[Conversation]:
    """Conversations, or anything that load() reads, or a list of either."""
    if isinstance(given, Conversation):
        return [given]
    if isinstance(given, list | tuple) and all(
        isinstance(g, Conversation | str | os.PathLike) for g in given
    ):
        if not given:
            raise StatelabError("There are no conversations to compare.")
        return [conversation for each in given for conversation in as_conversations(each)]
    return load(given)


def named(specs: Spec | Sequence[Spec]) -> list[Strategy]:
    """The strategies, with a number added to any name that repeats."""
    chosen: list[Strategy] = []
    parsed = [strategy(spec) for spec in (specs if isinstance(specs, list | tuple) else [specs])]  # type: ignore[arg-type]
    for at, each in enumerate(parsed):
        twins = sum(other.name == each.name for other in parsed[:at])
        chosen.append(replace(each, name=f"{each.name} ({twins + 1})") if twins else each)
    if not chosen:
        raise StatelabError("Name at least one strategy, such as 'full' or 'trim:2000'.")
    return chosen


def _tallies(
    prepared: list[Case], chosen: list[Strategy], setup: Setup, purse: CallBudget, doing: str
) -> dict[str, Tally]:
    tallies = {each.name: Tally() for each in chosen}
    total = len(chosen) * sum(len(case.calls) for case in prepared)
    with (
        tqdm(total=total, desc=doing, unit=" calls", delay=2, leave=False, disable=None) as progress,
        untraced(),
    ):
        for each in chosen:
            for case in prepared:
                purse.conversation = case.conversation
                replay = Replay(case, each, setup, tallies[each.name])
                for _ in replay.calls():
                    progress.update()
                replay.questions()
    return tallies


def row_of(
    label: str, tally: Tally, price: float, cache_discount: float, asked: bool = False
) -> dict[str, Any]:
    totals = tally.totals
    whole = totals["tokens_sent"] + totals["tokens_overhead"]
    billed = round(whole - cache_discount * totals["tokens_cached"])
    return {
        "strategy": label,
        **{key: totals[key] for key in ("calls", "probes", "kept", "tokens_sent")},
        "tokens_peak": tally.peak,
        **{key: totals[key] for key in ("tokens_cached", "tokens_overhead")},
        "tokens_billed": billed,
        "cost": round(whole * price / 1e6, 6),
        "cost_cached": round(billed * price / 1e6, 6),
        **{key: totals[key] for key in ("invalid", "over_budget", *(("asked", "correct") if asked else ()))},
        "measured": "; ".join(MEASURES[kind] for kind in tally.measures)
        or "no facts: nothing comes up again",
    }


def _store(
    comparison_id: str,
    name: str,
    settings: dict[str, Any],
    rows: list[dict[str, Any]],
    tallies: dict[str, Tally],
) -> None:
    key, redactor, settings = {"comparison_id": comparison_id}, Redactor(), {**settings, "compared_at": now()}
    stored = [("comparisons", {**key, "name": str(name), **settings, **row}) for row in rows]
    for label, tally in tallies.items():
        stored += [
            ("losses", {**key, "strategy": label, **loss, "fact": redactor.text(loss["fact"])})
            for loss in tally.losses
        ]
    append(*stored)


def lost(name: str = "comparison") -> pd.DataFrame:
    """A row for each fact that a strategy lost in the newest comparison of that name, and where it was needed."""
    if sql("SELECT 1 FROM comparisons WHERE comparison = ?", [name]).empty:
        raise StatelabError(f"There is no comparison named {name!r}. Run compare() first.")
    return sql("SELECT * EXCLUDE (comparison, comparison_id) FROM losses WHERE comparison = ?", [name])
