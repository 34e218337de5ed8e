"""Faults in the list of messages: calls parted from results, history said twice, history never read."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator

from statelab.diagnose.findings import Finding, shown
from statelab.run.history import Fates, squeezed
from statelab.run.model import Item, Row
from statelab.strategies.messages import calls_of, content_of

_PLACEHOLDER = "too long to summarize"  # SummarizationMiddleware's words, when it asks no model
_RECENT = 8  # summarizer calls: a design may summarize messages some turns before it removes them


def pairing(fates: Fates) -> Iterator[Finding]:
    """Only where a request differs from the last can it have a new fault, so only there is it read."""
    story, reported = fates.story, set()
    for index, call, change in fates.call_changes:
        if call.get("api") == "responses" and not call["error"]:
            continue  # it was accepted, and the provider may hold a part that the record lacks
        ids = story.messages(call)
        for start in sorted(
            {_exchange_start(fates, ids, at) for seam in change.seams for at in (seam - 1, seam)}
        ):
            for code, at, why in _faults(fates, ids, start):
                if (code, ids[at]) not in reported:
                    reported.add((code, ids[at]))
                    yield Finding(code, fates.thread.steps[index].turn, why, message=at)


def _exchange_start(fates: Fates, ids: list[str], at: int) -> int:
    at = max(0, min(at, len(ids) - 1))
    while at and fates.story.items[ids[at]].kind == "tool":
        at -= 1
    return at


def _faults(fates: Fates, ids: list[str], start: int) -> Iterator[tuple[str, int, str]]:
    """Results are paired with the calls just before them, because real transcripts reuse ids."""
    if not ids:
        return
    items, at = fates.story.items, start
    waiting = list(calls_of(items[ids[start]].body))
    at += items[ids[start]].kind != "tool"
    while at < len(ids) and (item := items[ids[at]]).kind == "tool":
        if answered := next((call for call in waiting if call["id"] == item.body["tool_call_id"]), None):
            waiting.remove(answered)
        else:
            why = f"The tool result {shown(item.text)} has no call before it, so a provider refuses the request."
            yield "orphan-tool-result", at, why
        at += 1
    if waiting and (at < len(ids) or fates.story.framework != "transcript"):  # a transcript may just stop
        names = ", ".join(shown(call["function"]["name"]) for call in waiting)
        then = f"{items[ids[at]].role}'s message {shown(items[ids[at]].text)}" if at < len(ids) else "request"
        why = f"The call to {names} had no result when the {then} came, so a provider refuses the request."
        yield "unanswered-tool-call", start, why


def duplicates(fates: Fates) -> Iterator[Finding]:
    """One input that brings, before its new message, a dialogue that the thread already has."""
    story, items = fates.story, fates.story.items
    by_state = story.framework == "langgraph"
    known: set[str] = set()
    reply = None
    for index, row, change in fates.state_changes if by_state else fates.call_changes:
        new = [id_ for id_ in change.appended if items[id_].kind in ("dialogue", "tool")]
        if reply and new[:1] and items[new[0]].role == "assistant":  # the last call's own reply
            known.add(new.pop(0))
        last = max((at for at, id_ in enumerate(new) if items[id_].role == "user"), default=0)
        resent = new[:last]
        if len(resent) >= 2 and _could_bring(fates, index, len(resent)):
            kept = Counter(story.messages(row)) - Counter(change.inserted + new)
            again = [id_ for id_ in resent if id_ in known and kept[id_]]
            if 2 * len(again) > len(resent) and any(items[id_].role == "user" for id_ in again):
                yield _resent(fates, index, resent)
                return
        known.update(new)
        reply = row.get("reply_id")
    if story.framework == "transcript":
        yield from _repeated_opening(fates)


def _could_bring(fates: Fates, index: int, count: int) -> bool:
    """Agno's request also gains the runs of other callers, but the session shows what this run added."""
    states = fates.thread.steps[index].invocation.parts["snapshots"]
    if fates.story.framework != "agno" or len(states) < 2:
        return True
    return bool(states[-1]["messages"] - states[0]["messages"] > count)


def _resent(fates: Fates, index: int, ids: list[str], at: int | None = None, sure: bool = True) -> Finding:
    why = (
        f"{len(ids)} messages that the conversation already had, from {shown(fates.story.items[ids[0]].text)} "
        "on, were added to it again. A client that resends its history makes the thread grow with the square "
        "of the turns."
    )
    turn = fates.thread.steps[index].turn
    return Finding("duplicated-history", turn, why, None if sure else "warning", at)


def _repeated_opening(fates: Fates) -> Iterator[Finding]:
    """A transcript does not show what came together, so look for all of it so far, said again."""
    items, whole = fates.story.items, fates.story.messages(fates.call_changes[-1][1])
    places = [at for at, id_ in enumerate(whole) if items[id_].kind != "system"]
    ids = [whole[at] for at in places]
    for at in (at for at in range(2, (len(ids) + 1) // 2) if ids[at] == ids[0]):
        if ids[2 * at] != ids[0] and ids[at : 2 * at] == ids[:at]:
            # "Hi", "Hello", "Hi", "Hello" may be just what was said.
            sure = sum(items[id_].tokens for id_ in ids[:at]) >= 8 or ids[0] in ids[2 * at :]
            index = next(index for index, call, _ in fates.call_changes if call["messages"] > places[at])
            yield _resent(fates, index, ids[:at], places[at], sure)
            return


def unread(fates: Fates) -> Iterator[Finding]:
    items, steps = fates.story.items, fates.thread.steps
    summaries = [
        (at, step.call) for at, step in enumerate(steps) if step.call and step.call["purpose"] == "summary"
    ]
    read: dict[str, str] = {}

    def unseen(messages: list[Item], calls: list[Row]) -> list[Item]:
        for call in calls:
            if messages and call["id"] not in read:
                read[call["id"]] = squeezed("".join(items[id_].text for id_ in fates.story.messages(call)))
        text = "".join(read.get(call["id"], "") for call in calls)
        return [item for item in messages if not _is_in(content_of(item.body), text)]

    for index, _, change in fates.state_changes:
        removed = [items[id_] for id_ in change.removed if items[id_].kind in ("dialogue", "tool", "summary")]
        if not removed:
            continue
        calls, new = fates.summarizing(index), (items[id_] for id_ in change.inserted + change.appended)
        if calls or any(item.kind == "summary" and _PLACEHOLDER in item.text for item in new):
            upto = bisect_left(summaries, index, key=lambda pair: pair[0])
            recent = [call for _, call in summaries[max(0, upto - _RECENT) : upto]]
            if missed := unseen(unseen(removed, calls), recent):
                what = (
                    f"for a summary, and the summarizer was never shown {len(missed):,} of them"
                    if calls
                    else "for a placeholder, and no summarizer read them"
                )
                why = (
                    f"{fates.node_before(index).replace('t', 'T', 1)} removed {len(removed):,} messages {what}, "
                    f"starting with {shown(missed[0].text)}."
                )
                yield Finding("unread-history", steps[index].turn, why)


def _is_in(text: str, read: str) -> bool:
    """Most of its lines: a summarizer's prompt may respell one, or cut the ends off."""
    lines = [line for line in map(squeezed, text.splitlines()) if line]
    return 2 * sum(len(line) for line in lines if line in read) >= sum(map(len, lines))
