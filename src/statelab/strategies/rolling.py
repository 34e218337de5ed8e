"""The `summary` strategy: a rolling summary of the older messages, and then the newest."""

import re
import warnings

from .bookmarks import bookmark, find_bookmark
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


def _words_in(history: History, start: int, stop: int) -> set[str]:
    return _words(" ".join(map(text_of, history[start:stop])))


def current(history: History, memo: Memo) -> Memo:
    """The summary's memo as it applies to the thread now, which is {} if the thread has been edited.

    If the oldest messages were dropped, each sentence with a word that only they had is removed, with no model
    call. For this, the memo's "quoted" lists the words that the summary took from the thread.
    """
    found = find_bookmark(history, memo)
    if not (found.unchanged or found.pruned) or "summary" not in memo:
        return {}
    if found.unchanged and "quoted" in memo:
        return memo
    text, said = memo["summary"], _words_in(history, 0, len(history))
    if gone := set(memo.get("quoted", "").split()) - said:
        lines = [
            line for line in text.splitlines() if not gone & _words(line) or len(split_sentences(line)) > 1
        ]
        kept = (" ".join(each for each in split_sentences(line) if not gone & _words(each)) for line in lines)
        text = "\n".join(filter(None, kept))
    return {**bookmark(history, found.upto), "summary": text, "quoted": " ".join(sorted(_words(text) & said))}


def fitted(text: str, room: int, count: Tokenizer) -> str:
    return text if count(text) <= room else whole_sentences(text, room, count) or shorten(text, room, count)


def extended(history: History, memo: Memo, tools: Tools, cut: int, room: int) -> tuple[Memo, int]:
    """Extend the summary up to `cut`. Returns the memo, unchanged if the summarizer fails, and the cost."""
    earlier = [{"role": "summary", "content": memo["summary"]}] if memo.get("summary") else []
    unread = [*earlier, *history[memo.get("upto", 0) : cut]]
    try:
        text, cost = tools.summarize(unread, room)
    except StatelabError:
        raise
    except Exception as error:
        warnings.warn(f"The summarizer raised {type(error).__name__}, and will be tried again.", stacklevel=1)
        return memo, 0
    if not (text := fitted(text, room, tools.count)) and tools.summarizer.is_given:
        return memo, cost
    quoted = _words(text) & (
        _words_in(history, memo.get("upto", 0), cut) | set(memo.get("quoted", "").split())
    )
    return {**bookmark(history, cut), "summary": text, "quoted": " ".join(sorted(quoted))}, cost


def summary(budget: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    """When the budget is passed, keep the newest third of it, and summarize the rest in at most another third.

    The last third is room to grow in, so that the requests in between share their beginning.
    """
    memo, cost, count = current(history, memo), 0, tools.count
    room = budget // 3 - count(HEADING)

    def as_note(text: str) -> list[Message]:
        text = fitted(text, min(room, budget - least_for(history) - count(HEADING) - 1), count)
        return [Note(HEADING + text)] if text else []

    upto, note = memo.get("upto", 0), as_note(memo.get("summary", ""))
    # The user's latest message is always sent, even if the summary covers it.
    latest_user = history.last_user()
    resent = history.log.size(latest_user) if latest_user is not None and latest_user < upto else 0
    if room > 0 and history.cut_within(budget - size_of(note, count) - resent, upto) > upto:
        cut = history.cut_before(history.cut_within(budget // 3, upto))
        if cut > upto:
            memo, cost = extended(history, memo, tools, cut, room)
            text = memo.get("summary", "")
            if memo.get("upto") != cut:  # the summarizer failed, so quote the messages that it has not read
                left = room - count(text) - 1
                text = f"{text}\n{Summarizer(count)(history[upto:cut], left)[0] if left > 0 else ''}".strip()
            upto, note = memo.get("upto", 0), as_note(text)
    return [*note, *newest(history, budget - size_of(note, count), count, upto, bool(note))], memo, cost
