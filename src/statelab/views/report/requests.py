"""The requests of a few threads, each as its change from the last, within a limit on the size of the page."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from statelab.database.deltas import Change
from statelab.run.history import MessageHistory
from statelab.run.model import Call, Item, Thread
from statelab.views.report.text import Cleaner, readable, speaker

MOST_CALLS = 1200
_MOST_MESSAGES = 5000  # on the page. Each call has an equal share of them
_TEXT_BYTES, _MOST_BYTES_OF_ONE = 1_600_000, 3000
_MOST_CAUSES = 2
_CALLS_IN_A_GROUP = 40


class Shown(NamedTuple):
    """A message, or with no speaker, a count of those that are not shown."""

    speaker: str
    tokens: int
    text: str


class Gone(NamedTuple):
    """The messages that left the request for one cause."""

    cause: str
    count: int  # type: ignore[assignment]
    tokens: int
    first: str


@dataclass
class Request:
    anchor: str
    turn: int
    number: int  # the calls that were sent in its thread, up to and including this one
    call: Call
    skipped: int  # the calls just before this one that are not shown
    preview: str = ""
    added: list[Shown] = field(default_factory=list)
    gone: list[Gone] = field(default_factory=list)
    reply: Shown | None = None
    error: str = ""


class Listing(NamedTuple):
    thread: Thread
    groups: list[list[Request]]
    peak: int  # the tokens in its largest request


class _Place(NamedTuple):
    history: MessageHistory
    step: int
    number: int
    call: Call


def listings(histories: Sequence[MessageHistory], wanted: Collection[Call], clean: Cleaner) -> list[Listing]:
    """If there are too many calls, these are shown: the `wanted`, then those near the two ends of each thread."""
    places = {history: _places(history) for history in histories}
    ranked = sorted(
        (place for each in places.values() for place in each),
        key=lambda at: (at.call not in wanted, min(at.number, places[at.history][-1].number + 1 - at.number)),
    )
    chosen = {place.call for place in ranked[:MOST_CALLS]}
    most_added = max(2, _MOST_MESSAGES // (len(chosen) or 1) - 1)
    added = {history: _added(history) for history in histories}
    messages = sum(1 + min(most_added, len(added[at.history].get(at.call, ()))) for at in ranked[:MOST_CALLS])
    most_bytes = min(_MOST_BYTES_OF_ONE, _TEXT_BYTES // (messages or 1))

    def shown(item: Item) -> Shown:
        return Shown(speaker(item), item.tokens, clean.excerpt(readable(item.body), most_bytes))

    found = []
    for order, (history, every) in enumerate(places.items(), 1):
        requests: list[Request] = []
        changes, said = {call: change for _, call, change in history.call_changes}, set(history.said)
        for _, step, number, call in (place for place in every if place.call in chosen):
            new = added[history].get(call, [])
            if not (call.was_sent or new):
                continue
            skipped = number - call.was_sent - (requests[-1].number if requests else 0)
            anchor = f"call-{order}-{number}" if call.was_sent else f"step-{order}-{step}"
            request = Request(anchor, history.steps[step].turn, number, call, skipped)
            hidden = new[1 : len(new) + 1 - most_added] if len(new) > most_added else []
            request.added = [shown(item) for item in (new[:1] + new[1 + len(hidden) :])]
            if hidden:
                request.added.insert(1, Shown("", sum(item.tokens for item in hidden), f"{len(hidden):,}"))
            reply = history.items[call.reply_id] if call.reply_id else None
            request.reply = shown(reply) if reply else None
            request.error = clean.line(call.error, 200) if call.error else ""
            request.preview = _preview(new, reply, clean)
            request.gone = _gone(history, step, changes[call], said, clean) if call in changes else []
            requests.append(request)
        groups = [requests[at : at + _CALLS_IN_A_GROUP] for at in range(0, len(requests), _CALLS_IN_A_GROUP)]
        peak = max((place.call.tokens for place in every if place.call.was_sent), default=0)
        found.append(Listing(history.thread, groups, peak))
    return found


def _places(history: MessageHistory) -> list[_Place]:
    calls = [(at, step.call) for at, step in enumerate(history.steps) if step.call]
    numbers = accumulate(int(call.was_sent) for _, call in calls)
    return [_Place(history, at, number, call) for number, (at, call) in zip(numbers, calls, strict=True)]


def _added(history: MessageHistory) -> dict[Call, list[Item]]:
    """What is new in each of the agent's requests, apart from the last reply, which is shown with its own call."""
    added, last_reply = {}, None
    for _, call, change in history.call_changes:
        new = [history.items[id_] for id_ in change.inserted + change.appended]
        replies = (at for at, item in enumerate(new) if item.role == "assistant" and item.text == last_reply)
        if (at := next(replies, None)) is not None:
            del new[at]
        added[call], last_reply = new, history.items[call.reply_id].text if call.reply_id else None
    return added


def _preview(new: list[Item], reply: Item | None, clean: Cleaner) -> str:
    """What the user has just said, or else what the model did next."""
    item = new[-1] if new and (new[-1].role == "user" or not reply) else reply
    if not item:
        return ""
    calls = {"tool_calls": item.body["tool_calls"]} if item.body.get("tool_calls") else None
    return clean.line(readable(calls or item.body), 80)


def _gone(history: MessageHistory, step: int, change: Change, said: set[str], clean: Cleaner) -> list[Gone]:
    call, items = history.steps[step].call, history.items
    if not (change.removed and call):
        return []
    inserted = [items[id_] for id_ in history.run.message_ids(call) if id_ not in said]
    by_cause = defaultdict(list)
    for id_ in change.removed:
        if (kind := items[id_].kind) in ("system", "summary"):
            what = "system prompt" if kind == "system" else kind
            is_replaced = any(items[new].kind == kind for new in change.inserted + change.appended)
            cause = f"the {what} was {'written again' if is_replaced else 'left out'}"
        else:
            cause = history.loss(id_, step, inserted).cause
        by_cause[cause].append(items[id_])
    ranked = sorted(by_cause.items(), key=lambda pair: -len(pair[1]))
    if others := [item for _, gone in ranked[_MOST_CAUSES:] for item in gone]:
        ranked[_MOST_CAUSES:] = [("other causes", others)]
    return [
        Gone(
            clean.line(cause, 160),
            len(gone),
            sum(item.tokens for item in gone),
            clean.line(readable(gone[0].body), 50),
        )
        for cause, gone in ranked
    ]
