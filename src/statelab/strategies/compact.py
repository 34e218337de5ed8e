"""Everything, until the budget is passed. Then one deep cut, after which requests only grow again.

Between cuts each request begins with the one before, so the provider's cache serves all but its newest part.
"""

from . import rolling
from .bookmarks import bookmark, place_in
from .history import Chosen, History, Memo, Tools
from .ledger import remembered
from .messages import Message, Note, content_of
from .notes import Notes, steps_in
from .shortening import shortened_request
from .tokens import size_of
from .windows import least_for, newest

# Shares of the budget, just after a cut.
_TASK, _NOTE, _STEPS, _SUMMARY, _NEWEST = 0.2, 0.15, 0.05, 0.1, 0.06


def compact(budget: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    summary, cost = rolling.current(history, memo.get("summary", {})), 0
    at, unchanged, pruned = place_in(history, memo)
    if not unchanged:
        if not (history.cut_within(budget) or (pruned and at)):
            return history[:], {}, 0
        at = at if pruned and at else _last_cut(budget, history)
        memo, cost = _cut(budget, history.first(at), {"summary": summary}, tools, summarize=not pruned)
    start = _opening(budget, history.first(at), memo, tools)
    if (
        history.cut_within(budget - size_of(start, tools.count), at) > at
        or size_of(start, tools.count) > budget
    ):
        memo, more = _cut(budget, history, memo, tools) if at < len(history) else (memo, 0)
        return _opening(budget, history, memo, tools), memo, cost + more
    return [*start, *history[at:]], memo, cost


def _last_cut(budget: int, history: History) -> int:
    """With no memo to go by: where the last cut would have been, so that it stays there from call to call."""
    roles, size, cut = history.log.roles, 0, 0
    for at in range(1, len(history) + 1):
        size += history.log.size(at - 1)
        if size > budget and (at == len(history) or roles[at] == "assistant"):
            then = history.first(cut := at)
            size = int(budget * (_TASK + _NOTE + _SUMMARY)) + _newest_budget(budget, then)
    return cut or len(history)


def _newest_budget(budget: int, history: History) -> int:
    """The user's latest message, and then at least the latest exchange."""
    asked, start = history.last_user(), history.cut_before(len(history))
    own = 0 if asked is None else history.log.size(asked)
    return own + max(int(budget * _NEWEST), 0 if asked == start else history.tokens(start))


def _task(budget: int, history: History, tools: Tools) -> list[Message]:
    """The first user message, unless it is also the latest, which is sent in any case."""
    first = next((at for at in range(len(history)) if history.log.roles[at] == "user"), None)
    room = min(int(budget * _TASK), budget - least_for(history))
    if first is None or first == history.last_user() or room <= 0:
        return []
    task = shortened_request(history[first], room, tools.count, cut_sentences=False)
    return [task] if content_of(task) != "…" and size_of([task], tools.count) <= room else []


def _cut(budget: int, history: History, memo: Memo, tools: Tools, summarize: bool = True) -> tuple[Memo, int]:
    count, task, summary, cost = tools.count, _task(budget, history, tools), memo.get("summary", {}), 0
    free = budget - size_of(task, count)
    room = min(int(budget * (_NOTE + _SUMMARY * tools.has_summarizer)), free - least_for(history))
    newest_budget = min(_newest_budget(budget, history), free - max(room, 0))
    tail = newest(history, newest_budget, count, noted=True)
    whole = {history.log.places.get(id(message)) for message in tail}
    kept_from = next((at + 1 for at in range(len(history) - 1, -1, -1) if at not in whole), 0)
    parts, query = [], history.last_user_text()
    if tools.has_summarizer and (share := min(int(budget * _SUMMARY), room) - count(rolling.HEADING) - 2) > 0:
        if summarize and kept_from > summary.get("upto", 0):
            summary, cost = rolling.extended(history, summary, tools, kept_from, share)
        if text := rolling.fitted(summary.get("summary", ""), share, count):
            parts.append(rolling.HEADING + text)
            room -= count(parts[0]) + 2
    notes = Notes(history, {*memo.get("places", ()), *range(memo.get("read", 0), len(history))}, query)
    steps = steps_in(history, max(0, kept_from - 400), kept_from, int(budget * _STEPS), tools)
    note = "\n\n".join(filter(None, [notes.write(room, count, [*task, *tail], steps), *parts]))
    places = notes.best_places(remembered(budget))
    kept = {"note": note, "newest": newest_budget, "places": places, "read": kept_from, "summary": summary}
    return bookmark(history, len(history)) | kept, cost


def _opening(budget: int, history: History, memo: Memo, tools: Tools) -> list[Message]:
    """The request as it was at the cut: the task, the note and the newest messages."""
    task, note = _task(budget, history, tools), [Note(memo["note"])] if memo["note"] else []
    tail = newest(history, memo["newest"], tools.count, noted=bool(note))
    first = next((at for at in range(len(history)) if history.log.roles[at] == "user"), None)
    if tail and first is not None and history.log.place_of(tail[0]) == first and (task or len(tail) > 1):
        task, tail = tail[:1], tail[1:]
    return [*task, *note, *tail]
