"""Faults of cost: storage that grows with the square, a result that fills each request, a missed cache."""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from os.path import commonprefix
from statistics import linear_regression, median

from statelab.diagnose.findings import Fault, Finding, quoted
from statelab.run.history import MessageHistory
from statelab.run.model import Call, Item
from statelab.words import byte_size

QUADRATIC_STORAGE = Fault(
    "quadratic-storage",
    "warning",
    "05_state_growth",
    "Bound the state itself (messages with SummarizationMiddleware, a field with a capped reducer), or save "
    "only changes, with DeltaChannel. Trimming the request saves no storage, and durability='exit' only "
    "divides it.",
)
OVERSIZED_RESULT = Fault(
    "oversized-tool-result",
    "warning",
    "06_summarization",
    "Have the tool return only what the model needs, or clear old results: ContextEditingMiddleware, or "
    "statelab.middleware('mask:N').",
)
UNSTABLE_PREFIX = Fault(
    "unstable-prefix",
    "warning",
    "07_strategy_lab",
    "Keep the start of each request the same: put what changes, such as the time, after the history, and "
    "shorten the history in rare large steps, as statelab.middleware('compact:T') does.",
)

_LARGE_RESULT = 500  # tokens
_CACHEABLE = 1024  # OpenAI caches no shorter prompt


def quadratic_storage(history: MessageHistory) -> Iterator[Finding]:
    """Growth is quadratic if the bytes saved in a turn keep rising. Medians ignore a rare large save."""
    by_turn: Counter[int] = Counter()
    for invocation in history.thread.invocations:
        by_turn[invocation.turn] += invocation.stored_bytes
    sizes, third = list(by_turn.values()), len(by_turn) // 3
    if third < 2:
        return
    early, middle, late = (median(part) for part in (sizes[:third], sizes[third:-third], sizes[-third:]))
    if middle > 1.2 * early > 0 and late > 1.2 * middle:
        turns, stored = len(sizes), sum(sizes)
        slope, base = linear_regression(range(1, turns + 1), sizes)
        ahead = 10 ** len(str(2 * turns))  # a round number, more than twice the turns
        projected = stored + sum(base + slope * turn for turn in range(turns + 1, ahead + 1))
        why = (
            f"Each turn saves the whole state again: {byte_size(early)} a turn at first, and {byte_size(late)} by "
            f"the end. The thread takes {byte_size(stored)} after {turns:,} turns, and at this rate "
            f"{byte_size(projected)} after {ahead:,}."
        )
        yield Finding(QUADRATIC_STORAGE, turns, why, None if stored >= 1e6 else "note")


def oversized_results(history: MessageHistory) -> Iterator[Finding]:
    items, steps = history.items, history.steps
    present: list[tuple[int, str]] = []  # the large results in the request, by size
    first_turn: dict[str, int] = {}
    shares: dict[str, list[float]] = defaultdict(list)  # of each later request that the result was most of
    fills_last = None
    for index, call, change in history.call_changes:
        for id_ in (id_ for id_ in change.removed if id_ in first_turn):
            present.remove((items[id_].tokens, id_))
        for id_ in change.inserted + change.appended:
            if items[id_].kind == "tool" and items[id_].tokens >= _LARGE_RESULT:
                first_turn.setdefault(id_, steps[index].turn)
                insort(present, (items[id_].tokens, id_))
        fills_last = present[-1][1] if present and 2 * present[-1][0] > call.tokens else None
        if fills_last and steps[index].turn > first_turn[fills_last]:
            shares[fills_last].append(items[fills_last].tokens / call.tokens)
    for id_, later in shares.items():
        if len(later) >= 2:
            why = (
                f"A tool result of {items[id_].tokens:,} tokens, {quoted(items[id_].text, 40)}, was sent again in "
                f"{len(later):,} requests of later turns, and was at least {min(later):.0%} of each."
            )
            lasting = len(later) >= 10 or id_ == fills_last
            yield Finding(OVERSIZED_RESULT, first_turn[id_], why, None if lasting else "note")


def unstable_prefix(history: MessageHistory) -> Iterator[Finding]:
    """A provider's cache serves only the start of a request, as far as that is the same as last time."""
    misses = _cache_misses(history)
    turns = sorted({step.turn for step in history.steps})
    late = [turn for turn in turns[len(turns) // 2 :] if turn in misses]
    if len(misses) < 3 or 4 * len(late) <= len(turns):
        return
    before, call, same = misses[late[-1]]
    old, new = history.run.message_ids(before), history.run.message_ids(call)
    cached = sum(history.items[id_].tokens for id_ in old[:same])
    if 2 * cached <= before.tokens:
        cause = _what_changed(history.items[old[same]], history.items[new[min(same, len(new) - 1)]])
        why = (
            f"{cause}. That happened in {len(misses):,} of {len(turns):,} turns. In the last, a cache could serve "
            f"at most {cached:,} of {call.tokens:,} tokens."
        )
        yield Finding(UNSTABLE_PREFIX, min(misses), why, None if call.tokens >= _CACHEABLE else "note")


def _cache_misses(history: MessageHistory) -> dict[int, tuple[Call, Call, int]]:
    """By turn: a request, the next one whose first half differs from it, and how many messages they share."""
    run, misses = history.run, {}
    openings: set[tuple[str, ...]] = set()
    for (_, before, _), (index, call, change) in pairwise(history.call_changes if run.has.requests else ()):
        opening = tuple(run.message_ids(before)[:2])
        openings |= {opening[:1], opening}
        # Agents that take turns each come back to a beginning of their own, which the cache still has.
        if change.prefix < 2 and tuple(run.message_ids(call)[: change.prefix + 1]) in openings:
            continue
        same_conversation = change.prefix + len(change.removed) < before.message_count or any(
            run.items[id_].role == "assistant" for id_ in change.appended
        )
        if change.removed and same_conversation and 2 * change.prefix < before.message_count:
            misses[history.steps[index].turn] = before, call, change.prefix
    return misses


def _what_changed(was: Item, now: Item) -> str:
    if not was.kind == now.kind == "system":
        return "The start of the history changes, as it does under a sliding window"
    same = commonprefix([was.text, now.text])  # noqa: RUF071
    word_before = same.rfind(" ", 0, max(0, len(same) - 15)) + 1
    start = max(word_before, len(same) - 35)
    return f"The system prompt changes, from {quoted(was.text[start:], 50)} to {quoted(now.text[start:], 50)}"
