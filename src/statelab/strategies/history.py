"""What a strategy is given: a read-only history, and its tools."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Protocol, overload

from .messages import Message, text_of
from .tokens import Tokenizer, message_tokens

Memo = dict[str, Any]


class Log:
    """A conversation's non-system messages, counted once. Each History is a view of its beginning."""

    def __init__(
        self, messages: Sequence[Message], count: Tokenizer, ids: Sequence[str] | None = None
    ) -> None:
        self.messages = list(messages)
        self.ids = ids or [str(index) for index in range(len(messages))]
        self.texts = [text_of(message) for message in messages]
        self.totals = [0, *accumulate(message_tokens(message, count) for message in messages)]
        # Where a history may be cut: anywhere but between a tool call and its results.
        self.cuts = [index for index, message in enumerate(messages) if message["role"] != "tool"]


class History(Sequence[Message]):
    """The messages before a model call, oldest first, in OpenAI's format. Making one copies nothing."""

    def __init__(self, log: Log, length: int, cache: dict[str, Any]) -> None:
        self._log, self._length = log, length
        self.cache = cache  # for whatever can be rebuilt from the history; it may be empty at any call

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, where: int) -> Message: ...
    @overload
    def __getitem__(self, where: slice) -> list[Message]: ...
    def __getitem__(self, where: int | slice) -> Message | list[Message]:
        chosen = range(self._length)[where]
        if isinstance(chosen, int):
            return self._log.messages[chosen]
        if chosen.step == 1:
            return self._log.messages[chosen.start : chosen.stop]
        return [self._log.messages[index] for index in chosen]

    def __iter__(self) -> Iterator[Message]:
        return iter(self[:])

    def __add__(self, other: list[Message]) -> list[Message]:
        return self[:] + other

    def __radd__(self, other: list[Message]) -> list[Message]:
        return other + self[:]

    def id(self, index: int) -> str:
        """An id that the message keeps from call to call."""
        return self._log.ids[range(self._length)[index]]

    def tokens(self, start: int = 0, stop: int | None = None) -> int:
        """The tokens in history[start:stop]."""
        start, stop, _ = slice(start, stop).indices(self._length)
        return max(0, self._log.totals[stop] - self._log.totals[start])

    def cut_before(self, index: int) -> int:
        """The nearest place at or before `index` that parts no tool result from its call."""
        found = bisect_right(self._log.cuts, min(index, self._length - 1))
        return self._log.cuts[found - 1] if found else 0

    def cut_after(self, index: int) -> int:
        """The nearest such place at or after `index`, which may be the end."""
        cuts = self._log.cuts
        found = bisect_left(cuts, index)
        return min(cuts[found], self._length) if found < len(cuts) else self._length

    def cut_within(self, budget: int) -> int:
        """The earliest such place from which the rest fits the budget."""
        totals = self._log.totals
        return self.cut_after(bisect_left(totals, totals[self._length] - budget, 0, self._length))


class Embeddings(Protocol):
    """LangChain's interface."""

    def embed_documents(self, texts: list[str]) -> list[list[float]]: ...
    def embed_query(self, text: str) -> list[float]: ...


# Takes messages and a budget, and gives their summary and the tokens that it cost to read and write.
Summarizer = Callable[[Sequence[Message], int], tuple[str, int]]


@dataclass(frozen=True)
class Tools:
    query: str  # the latest request: the last user message, or a probe's question
    count: Tokenizer
    summarize: Summarizer
    embeddings: Embeddings | None = None


# Gives the messages to send, the new memo, and the tokens that it spent itself.
Choose = Callable[[History, Memo, Tools], tuple[list[Message], Memo, int]]


@dataclass(frozen=True)
class Strategy:
    name: str
    choose: Choose
    budget: int | None = None
    summarizes: bool = False
    calls_models: bool = False  # of its own, which compare() can count but not cache


def reach(history: History, memo: Memo) -> int:
    """How many messages a memo has taken in, or 0 if it is about a history that has since been rewritten."""
    upto = memo.get("upto", 0)
    return int(upto) if 0 < upto <= len(history) and history.id(upto - 1) == memo.get("last_id") else 0


def reaching(history: History, upto: int) -> Memo:
    return {"upto": upto, "last_id": history.id(upto - 1) if upto else None}
