"""What the older messages established, as whole records and whole sentences, and then the newest messages."""

from .bookmarks import bookmark, place_in
from .history import Chosen, History, Memo, Tools
from .messages import Message, Note
from .notes import Notes
from .tokens import size_of
from .windows import least_for, newest

_NEWEST_SHARE = 0.2  # of the budget, at least
_RECENT = 48  # messages that are all read. Of those before them, the memo lists the places of the best.


def remembered(budget: int) -> int:
    """How many older messages a memo keeps the places of. This bounds both its size and the time of a call."""
    return min(200, 8 + budget // 4)


def ledger(budget: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    if not history.cut_within(budget):
        return history[:], {}, 0
    read, unchanged, _ = place_in(history, memo) if "places" in memo else (0, False, False)
    places = [*memo["places"], *range(read, len(history))] if unchanged else list(range(len(history)))
    notes = Notes(history, places, tools.query)
    if len(places) > remembered(budget) + 2 * _RECENT:
        read = len(history) - _RECENT
        best = [at for at in notes.best_places(remembered(budget)) if at < read]
        memo = {**bookmark(history, read), "places": best}
    elif not unchanged:
        memo = {}
    count = tools.count
    tail = newest(
        history, min(budget, max(least_for(history), int(budget * _NEWEST_SHARE))), count, noted=True
    )
    if not (text := notes.write(budget - size_of(tail, count), count, tail)):
        return newest(history, budget, count), memo, 0
    note: Message = Note(text)
    # A short note leaves room for more messages.
    return [note, *newest(history, budget - count(text), count, noted=True)], memo, 0
