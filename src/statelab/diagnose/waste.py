"""Faults of cost: storage that grows with the square, a result that fills each request, a defeated cache."""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from os.path import commonprefix
from statistics import linear_regression, median

from statelab.diagnose.findings import Finding, shown
from statelab.run.history import Fates

_LARGE_RESULT = 500  # tokens
_CACHEABLE = 1024  # OpenAI caches no shorter prompt


def storage(fates: Fates) -> Iterator[Finding]:
    """Growth is quadratic if what one turn saves itself keeps rising. Medians pass over a rare large save."""
    by_turn: Counter[int] = Counter()
    for invocation in fates.thread.invocations:
        by_turn[invocation["turn"]] += sum(row["bytes"] for row in invocation.parts["bytes"])
    sizes, third = list(by_turn.values()), len(by_turn) // 3
    if third < 2:
        return
    early, middle, late = (median(part) for part in (sizes[:third], sizes[third:-third], sizes[-third:]))
    if middle > 1.2 * early > 0 and late > 1.2 * middle:
        turns, stored = len(sizes), sum(sizes)
        slope, base = linear_regression(range(1, turns + 1), sizes)
        ahead = 10 ** len(str(2 * turns))
        projected = stored + sum(base + slope * turn for turn in range(turns + 1, ahead + 1))
        why = (
            f"Each turn saves the whole state again: {_size(early)} a turn at first, and {_size(late)} by the "
            f"end. The thread takes {_size(stored)} after {turns:,} turns, and at this rate {_size(projected)} "
            f"after {ahead:,}."
        )
        yield Finding("quadratic-storage", turns, why, None if stored >= 1e6 else "note")


def _size(amount: float) -> str:
    power = min(4, (len(str(int(abs(amount)))) - 1) // 3)
    return f"{amount / 1000**power:.{int(power > 0)}f} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"


def large_results(fates: Fates) -> Iterator[Finding]:
    items, steps = fates.story.items, fates.thread.steps
    present: list[tuple[int, str]] = []  # by size
    came: dict[str, int] = {}
    shares: dict[str, list[float]] = defaultdict(list)
    for index, call, change in fates.call_changes:
        for id_ in (id_ for id_ in change.removed if id_ in came):
            present.remove((items[id_].tokens, id_))
        for id_ in change.inserted + change.appended:
            if items[id_].kind == "tool" and items[id_].tokens >= _LARGE_RESULT:
                came.setdefault(id_, steps[index].turn)
                insort(present, (items[id_].tokens, id_))
        for tokens, id_ in present[-1:]:
            if 2 * tokens > call["tokens"] and steps[index].turn > came[id_]:
                shares[id_].append(tokens / call["tokens"])
    for id_, later in shares.items():
        if len(later) >= 2:
            why = (
                f"A tool result of {items[id_].tokens:,} tokens, {shown(items[id_].text, 40)}, was sent again in "
                f"{len(later):,} requests of later turns, and was at least {min(later):.0%} of each."
            )
            lasting = len(later) >= 10 or (
                present and present[-1][1] == id_ and 2 * present[-1][0] > call["tokens"]
            )
            yield Finding("oversized-tool-result", came[id_], why, None if lasting else "note")


def prefixes(fates: Fates) -> Iterator[Finding]:
    """A provider's cache serves the part of a request that is as it was last time, from the start."""
    story, items, steps = fates.story, fates.story.items, fates.thread.steps
    broken = {}
    openings: set[tuple[str, ...]] = set()
    for (_, before, _), (index, call, change) in pairwise(fates.call_changes):
        opening = tuple(story.messages(before)[:2])
        openings |= {opening[:1], opening}
        # Agents that take turns each come back to a beginning of their own, which the cache still has.
        if change.prefix < 2 and tuple(story.messages(call)[: change.prefix + 1]) in openings:
            continue
        carries_on = change.prefix + len(change.removed) < before["messages"] or any(
            items[id_].role == "assistant" for id_ in change.appended
        )
        if change.removed and carries_on and 2 * change.prefix < before["messages"]:
            broken[steps[index].turn] = before, call, change.prefix
    numbers = sorted({step.turn for step in steps})
    turns, late = len(numbers), [turn for turn in numbers[len(numbers) // 2 :] if turn in broken]
    if len(broken) < 3 or 4 * len(late) <= turns:
        return
    before, call, place = broken[late[-1]]
    old, new = story.messages(before), story.messages(call)
    cached = sum(items[id_].tokens for id_ in old[:place])
    if 2 * cached > before["tokens"]:
        return
    was, now = items[old[place]], items[new[min(place, len(new) - 1)]]
    if was.kind == now.kind == "system":
        same = commonprefix([was.text, now.text])  # noqa: RUF071
        at = same.rfind(" ", 0, max(0, len(same) - 15)) + 1  # from a word shortly before the difference
        at = max(at, len(same) - 35)
        cause = f"The system prompt changes, from {shown(was.text[at:], 50)} to {shown(now.text[at:], 50)}"
    else:
        cause = "The start of the history changes, as it does under a sliding window"
    why = (
        f"{cause}. That happened in {len(broken):,} of {turns:,} turns. In the last, a cache could serve at most "
        f"{cached:,} of {call['tokens']:,} tokens."
    )
    yield Finding("unstable-prefix", min(broken), why, None if call["tokens"] >= _CACHEABLE else "note")
