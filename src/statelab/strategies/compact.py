"""The `compact` strategy: send everything until the budget is passed, then cut once, deeply, and grow again.

Between cuts each request begins with the one before, so the provider's cache serves all but its newest part.
"""

from . import rolling
from .bookmarks import bookmark, find_bookmark
from .history import Chosen, History, Memo, Tools
from .ledger import positions_in_memo
from .messages import Message, Note, content_of
from .notes import Notes, call_lines
from .shortening import shortened_request
from .tokens import size_of
from .windows import latest_sizes, least_for, newest

# Each part's share of the budget just after a cut. The task is the first user message.
_TASK, _NOTE, _CALLS, _SUMMARY, _NEWEST = 0.2, 0.15, 0.05, 0.1, 0.06


def compact(budget: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    summary, cost = rolling.current(history, memo.get("summary", {})), 0
    at, unchanged, pruned = find_bookmark(history, memo)
    if not unchanged:
        if not (pruned and at):  # the memo does not say where the last cut was
            if history.fits(budget):
                return history[:], {}, 0
            at = _last_cut(budget, history)
        memo, cost = _cut(budget, history.first(at), {"summary": summary}, tools, summarize=not pruned)
    start = _request_at_cut(budget, history.first(at), memo, tools)
    room = budget - size_of(start, tools.count)
    if room < 0 or history.cut_within(room, at) > at:
        memo, more = _cut(budget, history, memo, tools) if at < len(history) else (memo, 0)
        return _request_at_cut(budget, history, memo, tools), memo, cost + more
    return [*start, *history[at:]], memo, cost


def _last_cut(budget: int, history: History) -> int:
    """Where the last cut would have been. Without a memo, this keeps the cut in one place from call to call."""
    roles, size, cut = history.log.roles, 0, 0
    for at in range(1, len(history) + 1):
        size += history.log.size(at - 1)
        if size > budget and (at == len(history) or roles[at] == "assistant"):
            then = history.first(cut := at)
            size = int(budget * (_TASK + _NOTE + _SUMMARY)) + _newest_budget(budget, then)
    return cut or len(history)


def _newest_budget(budget: int, history: History) -> int:
    """The tokens for the newest messages: the user's latest message, and at least the latest exchange."""
    user_tokens, exchange_tokens = latest_sizes(history)
    return user_tokens + max(int(budget * _NEWEST), exchange_tokens)


def _task(budget: int, history: History, tools: Tools) -> list[Message]:
    """The first user message, unless it is also the latest, which is sent in any case."""
    first = history.first_user()
    room = min(int(budget * _TASK), budget - least_for(history))
    if first is None or first == history.last_user() or room <= 0:
        return []
    task = shortened_request(history[first], room, tools.count, cut_sentences=False)
    return [task] if content_of(task) != "…" and size_of([task], tools.count) <= room else []


def _cut(budget: int, history: History, memo: Memo, tools: Tools, summarize: bool = True) -> tuple[Memo, int]:
    """Cut at the end of the history. Returns the new memo, which has the note, and the summarizer's cost."""
    count, task, summary, cost = tools.count, _task(budget, history, tools), memo.get("summary", {}), 0
    free = budget - size_of(task, count)
    room = min(int(budget * (_NOTE + _SUMMARY * tools.summarizer.is_given)), free - least_for(history))
    newest_budget = min(_newest_budget(budget, history), free - max(room, 0))
    tail = newest(history, newest_budget, count, after_note=True)
    whole = {history.log.positions.get(id(message)) for message in tail}
    kept_from = next((at + 1 for at in range(len(history) - 1, -1, -1) if at not in whole), 0)
    parts, query = [], history.last_user_text()
    share = min(int(budget * _SUMMARY), room) - count(rolling.HEADING) - 2
    if tools.summarizer.is_given and share > 0:
        if summarize and kept_from > summary.get("upto", 0):
            summary, cost = rolling.extended(history, summary, tools, kept_from, share)
        if text := rolling.fitted(summary.get("summary", ""), share, count):
            parts.append(rolling.HEADING + text)
            room -= count(parts[0]) + 2
    notes = Notes(history, {*memo.get("places", ()), *range(memo.get("read", 0), len(history))}, query)
    calls = call_lines(history, max(0, kept_from - 400), kept_from, int(budget * _CALLS), tools)
    note = "\n\n".join(filter(None, [notes.write(room, count, [*task, *tail], calls), *parts]))
    positions = notes.best_positions(positions_in_memo(budget))
    kept = {"note": note, "newest": newest_budget, "places": positions, "read": kept_from, "summary": summary}
    return bookmark(history, len(history)) | kept, cost


def _request_at_cut(budget: int, history: History, memo: Memo, tools: Tools) -> list[Message]:
    """The request as it was at the cut: the task, the note and the newest messages."""
    task, note = _task(budget, history, tools), [Note(memo["note"])] if memo["note"] else []
    tail = newest(history, memo["newest"], tools.count, after_note=bool(note))
    first = history.first_user()
    if tail and first is not None and history.log.position_of(tail[0]) == first and (task or len(tail) > 1):
        task, tail = tail[:1], tail[1:]
    return [*task, *note, *tail]
