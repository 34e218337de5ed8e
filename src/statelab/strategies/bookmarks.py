"""How far a memo has read, and whether the thread has been changed since."""

from typing import NamedTuple

from .history import History, Memo

_ENDING = 3  # messages by which the place is recognised


class Place(NamedTuple):
    upto: int
    unchanged: bool = False
    pruned: bool = False  # the oldest messages were dropped. With neither, the thread was edited.


def bookmark(history: History, upto: int) -> Memo:
    log, ending = history.log, history.log.checksum(max(0, upto - _ENDING), upto)
    return {"upto": upto, "checksums": [log.digest(upto), log.checksum(0, 1), ending]}


def place_in(history: History, memo: Memo) -> Place:
    log, upto = history.log, memo.get("upto", 0)
    if "checksums" not in memo:  # a stored memo of the first format, which had the last message's id
        is_there = 0 < upto <= len(history) and history.id(upto - 1) == memo.get("last_id")
        return Place(upto, unchanged=True) if is_there else Place(0)
    digest, first, ending = memo["checksums"]
    if upto <= len(history) and log.digest(upto) == digest:
        return Place(upto, unchanged=True)
    if not history or log.checksum(0, 1) == first:
        return Place(0)
    places = range(min(upto, len(history)), 0, -1)
    found = next((at for at in places if log.checksum(max(0, at - _ENDING), at) == ending), 0)
    return Place(0) if found == upto else Place(found, pruned=True)
