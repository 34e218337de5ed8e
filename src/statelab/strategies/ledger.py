"""The `ledger` strategy: a note of whole records and sentences from older messages, and then the newest."""

from .bookmarks import bookmark, find_bookmark
from .history import Chosen, History, Memo, Tools
from .messages import Note
from .notes import Notes
from .tokens import size_of
from .windows import least_for, newest

_NEWEST_SHARE = 0.2  # of the budget, at least
_RECENT = 48  # This many recent messages are always read. Of older ones, only those that the memo lists are.


def positions_in_memo(budget: int) -> int:
    """How many older messages a memo lists. This limits both the memo's size and the time that a call takes."""
    return min(200, 8 + budget // 4)


def ledger(budget: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    if history.fits(budget):
        return history[:], {}, 0
    read, unchanged, _ = find_bookmark(history, memo) if "places" in memo else (0, False, False)
    positions = [*memo["places"], *range(read, len(history))] if unchanged else list(range(len(history)))
    notes = Notes(history, positions, tools.query)
    if len(positions) > positions_in_memo(budget) + 2 * _RECENT:
        read = len(history) - _RECENT
        best = [at for at in notes.best_positions(positions_in_memo(budget)) if at < read]
        memo = {**bookmark(history, read), "places": best}
    elif not unchanged:
        memo = {}
    count = tools.count
    tail_budget = min(budget, max(least_for(history), int(budget * _NEWEST_SHARE)))
    tail = newest(history, tail_budget, count, after_note=True)
    if not (text := notes.write(budget - size_of(tail, count), count, tail)):
        return newest(history, budget, count), memo, 0
    # A short note leaves room for more messages.
    return [Note(text), *newest(history, budget - count(text), count, after_note=True)], memo, 0
