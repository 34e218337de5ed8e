"""Strategies that choose by position, and the fitting of messages into a budget."""

from .history import History, Memo, Tools
from .messages import Message, calls_of, content_of, text_of, tool_call
from .tokens import Tokenizer, shorten

CLEARED = "[cleared]"
Chosen = tuple[list[Message], Memo, int]


def full(history: History, memo: Memo, tools: Tools) -> Chosen:
    return history[:], memo, 0


def last(number: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    start = history.cut_after(max(0, len(history) - number))
    return history[start if start < len(history) else history.cut_before(start) :], memo, 0


def trim(budget: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    return newest(history, budget, tools.count), memo, 0


def mask(keep: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    messages, cleared = history[:], history.cache.setdefault("cleared", {})
    results = [index for index, message in enumerate(messages) if message["role"] == "tool"]
    for index in results[: max(0, len(results) - keep)]:
        if index not in cleared:
            cleared[index] = {**messages[index], "content": CLEARED}
        messages[index] = cleared[index]
    return messages, memo, 0


def newest(history: History, budget: int, count: Tokenizer, after: int = 0) -> list[Message]:
    """The newest messages from `after` on that fit. If none does, the very newest are shortened."""
    start = max(history.cut_within(budget), after)
    if start < len(history) or not history:
        return history[start:]
    return _squeezed(history[history.cut_before(len(history)) :], budget, count)


def _squeezed(group: list[Message], budget: int, count: Tokenizer) -> list[Message]:
    """One message, or a call and its results, cut to fit. The longest contents give way first."""
    bare = [tool_call(call["id"], call["function"]["name"], "{}") for call in calls_of(group[0])]
    for first in (group[0], {**group[0], "tool_calls": bare}) if bare else (group[0],):
        trial = [first, *group[1:]]
        sizes = [count(content_of(message)) for message in trial]
        room = budget - count(text_of({**first, "content": None}))
        while room >= 0:
            cap = _fair_share(sizes, room)
            cut = [
                message if size <= cap else {**message, "content": shorten(content_of(message), cap, count)}
                for message, size in zip(trial, sizes, strict=True)
            ]
            if (excess := sum(count(text_of(message)) for message in cut) - budget) <= 0:
                return cut
            room -= excess  # tokens can merge differently where content meets a call
    # Not even the calls' names fit, so what is left of the exchange goes as plain text.
    return [{"role": "user", "content": shorten(" ".join(map(text_of, reversed(group))), budget, count)}]


def _fair_share(sizes: list[int], room: int) -> int:
    """The largest cap on each size that keeps their sum within the room."""
    for done, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - done)):
            return share
        room -= size
    return max(sizes)
