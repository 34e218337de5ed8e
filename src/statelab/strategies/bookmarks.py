"""Bookmarks: how many messages a memo covers, and whether the thread has changed since it was written."""

from typing import NamedTuple

from .history import History, Memo

_LAST_MESSAGES = (
    3  # the messages just before a bookmark, by which it is found again if older ones are dropped
)


class Bookmark(NamedTuple):
    upto: int  # the memo covers history[:upto]
    unchanged: bool = False
    pruned: bool = False  # the oldest messages were dropped. If neither is true, the thread was edited.


def bookmark(history: History, upto: int) -> Memo:
    """The keys that a memo needs to say that it covers history[:upto]."""
    log = history.log
    ending = log.checksum(max(0, upto - _LAST_MESSAGES), upto)
    return {"upto": upto, "checksums": [log.digest(upto), log.checksum(0, 1), ending]}


def find_bookmark(history: History, memo: Memo) -> Bookmark:
    log, upto = history.log, memo.get("upto", 0)
    if "checksums" not in memo:  # threads saved by earlier releases have the last message's id instead
        is_there = 0 < upto <= len(history) and history.id(upto - 1) == memo.get("last_id")
        return Bookmark(upto, unchanged=True) if is_there else Bookmark(0)
    digest, first, ending = memo["checksums"]
    if upto <= len(history) and log.digest(upto) == digest:
        return Bookmark(upto, unchanged=True)
    if not history or log.checksum(0, 1) == first:
        return Bookmark(0)
    candidates = range(min(upto, len(history)), 0, -1)
    found = next((at for at in candidates if log.checksum(max(0, at - _LAST_MESSAGES), at) == ending), 0)
    return Bookmark(0) if found == upto else Bookmark(found, pruned=True)
