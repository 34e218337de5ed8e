"""A rolling summary of the older messages, and then the newest."""

import re
import warnings

from .bookmarks import bookmark, place_in
from .errors import StatelabError
from .history import Chosen, History, Memo, Tools
from .messages import Message, Note, text_of
from .shortening import whole_sentences
from .summarizers import Summarizer
from .text import split_sentences
from .tokens import Tokenizer, shorten, size_of
from .windows import least_for, newest

HEADING = "Summary of the earlier conversation, not the user's own words:\n"


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}|\d+", text.casefold()))


def _said(history: History, start: int, stop: int) -> set[str]:
    return _words(" ".join(map(text_of, history[start:stop])))


def current(history: History, memo: Memo) -> Memo:
    """The summary's memo as it applies to the thread now, which is {} if the thread has been edited.

    If the oldest messages were dropped, it loses each sentence with a word that only they had. That costs no call.
    """
    place = place_in(history, memo)
    if not (place.unchanged or place.pruned) or "summary" not in memo:
        return {}
    if place.unchanged and "quoted" in memo:
        return memo
    text, said = memo["summary"], _said(history, 0, len(history))
    if gone := set(memo.get("quoted", "").split()) - said:
        lines = [
            line for line in text.splitlines() if not gone & _words(line) or len(split_sentences(line)) > 1
        ]
        kept = (" ".join(each for each in split_sentences(line) if not gone & _words(each)) for line in lines)
        text = "\n".join(filter(None, kept))
    return {**bookmark(history, place.upto), "summary": text, "quoted": " ".join(sorted(_words(text) & said))}


def _unread(history: History, memo: Memo, cut: int) -> list[Message]:
    earlier = [{"role": "summary", "content": memo["summary"]}] if memo.get("summary") else []
    return [*earlier, *history[memo.get("upto", 0) : cut]]


def fitted(text: str, room: int, count: Tokenizer) -> str:
    return text if count(text) <= room else whole_sentences(text, room, count) or shorten(text, room, count)


def extended(history: History, memo: Memo, tools: Tools, cut: int, room: int) -> tuple[Memo, int]:
    """The memo with the messages up to `cut` taken in, and the cost. If the summarizer fails, it is as it was."""
    try:
        text, cost = tools.summarize(_unread(history, memo, cut), room)
    except StatelabError:
        raise
    except Exception as error:
        warnings.warn(f"The summarizer raised {type(error).__name__}, and will be tried again.", stacklevel=1)
        return memo, 0
    if not (text := fitted(text, room, tools.count)) and tools.has_summarizer:
        return memo, cost
    quoted = _words(text) & (_said(history, memo.get("upto", 0), cut) | set(memo.get("quoted", "").split()))
    return {**bookmark(history, cut), "summary": text, "quoted": " ".join(sorted(quoted))}, cost


def summary(budget: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    """When the budget is passed, fold all but a third of it into a summary of at most another third.

    The last third is room to grow in, so that the requests in between share their beginning.
    """
    memo, cost, count = current(history, memo), 0, tools.count
    room = budget // 3 - count(HEADING)

    def noted(text: str) -> list[Message]:
        text = fitted(text, min(room, budget - least_for(history) - count(HEADING) - 1), count)
        return [Note(HEADING + text)] if text else []

    upto, note = memo.get("upto", 0), noted(memo.get("summary", ""))
    asked = history.last_user()
    again = history.log.size(asked) if asked is not None and asked < upto else 0
    if room > 0 and history.cut_within(budget - size_of(note, count) - again, upto) > upto:
        cut = history.cut_before(history.cut_within(budget // 3, upto))
        if cut > upto:
            memo, cost = extended(history, memo, tools, cut, room)
            text = memo.get("summary", "")
            if (
                memo.get("upto") != cut
            ):  # until the summarizer works, quotes stand in for what it has not read
                left = room - count(text) - 1
                text = f"{text}\n{Summarizer(count)(history[upto:cut], left)[0] if left > 0 else ''}".strip()
            upto, note = memo.get("upto", 0), noted(text)
    return [*note, *newest(history, budget - size_of(note, count), count, upto, bool(note))], memo, cost
