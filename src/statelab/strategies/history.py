"""What a strategy is given: a read-only history, and its tools."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, overload
from zlib import crc32

from .formats import DICTS, Format
from .messages import Message, content_of, original_of
from .summarizers import Summarizer
from .tokens import Tokenizer, message_tokens

Memo = dict[str, Any]


class Log:
    """A conversation's non-system messages. Each is converted and counted only when a strategy looks at it."""

    def __init__(
        self, sources: Sequence[Any], count: Tokenizer, format: Format = DICTS, roles: list[str] | None = None
    ) -> None:
        self.sources, self.count, self.format = sources, count, format
        self.roles = roles or format.roles(sources)
        self.positions: dict[int, int] = {}  # of each converted message, by its id()
        self._messages: list[Any] = [None] * len(sources)
        self._sizes: list[Any] = [None] * len(sources)
        self._converted = 0  # every message before this position has been converted
        self._digests = {0: 0}

    def message(self, at: int) -> Message:
        if (found := self._messages[at]) is None:
            found = self._messages[at] = self.format.read(self.sources[at])
            self.positions[id(found)] = at
        return found  # type: ignore[no-any-return]

    def messages(self, start: int, stop: int) -> list[Message]:
        for at in range(max(start, self._converted), stop):
            self.message(at)
        self._converted = max(self._converted, stop) if start <= self._converted else self._converted
        return self._messages[start:stop]

    def size(self, at: int) -> int:
        if (found := self._sizes[at]) is None:
            found = self._sizes[at] = message_tokens(self.message(at), self.count)
        return found  # type: ignore[no-any-return]

    def tokens(self, start: int, stop: int) -> int:
        sizes = self._sizes[start:stop]
        return sum(map(self.size, range(start, stop)) if None in sizes else sizes)

    def checksum(self, start: int, stop: int, before: int = 0) -> int:
        return crc32("".join(self.format.texts(self.sources[start:stop])).encode("utf-8", "replace"), before)

    def digest(self, stop: int) -> int:
        """A checksum of the first messages, which changes if any of them is edited or removed."""
        if stop not in self._digests:
            known = next((at for at in reversed(self._digests) if at < stop), 0)
            self._digests[stop] = self.checksum(known, stop, self._digests[known])
        return self._digests[stop]

    def position_of(self, message: Message) -> int | None:
        """The position of a message or, if it is a shortened copy, of its original."""
        return self.positions.get(id(message), self.positions.get(id(original_of(message))))


class History(Sequence[Message]):
    """The messages before a model call, oldest first, in OpenAI's format. Making one copies nothing."""

    def __init__(self, log: Log, length: int, cache: dict[str, Any]) -> None:
        self.log, self._length = log, length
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
            return self.log.message(chosen)
        if chosen.step == 1:
            return self.log.messages(chosen.start, chosen.stop)
        return [self.log.message(index) for index in chosen]

    def __iter__(self) -> Iterator[Message]:
        return iter(self[:])

    def __add__(self, other: list[Message]) -> list[Message]:
        return self[:] + other

    def __radd__(self, other: list[Message]) -> list[Message]:
        return other + self[:]

    def first(self, length: int) -> "History":
        return History(self.log, length, self.cache)

    def id(self, index: int) -> str:
        """An id that the message keeps from call to call."""
        index = range(self._length)[index]
        return self.log.format.id(self.log.sources[index]) or str(index)

    def tokens(self, start: int = 0, stop: int | None = None) -> int:
        """The tokens in history[start:stop]."""
        start, stop, _ = slice(start, stop).indices(self._length)
        return self.log.tokens(start, stop)

    def cut_before(self, index: int) -> int:
        """The nearest cut at or before `index`. A cut is a position that separates no tool result from its call.

        Finding a cut needs only the roles, so no message is converted.
        """
        index = max(0, min(index, self._length - 1))
        while index and self.log.roles[index] == "tool":
            index -= 1
        return index

    def cut_after(self, index: int) -> int:
        """The nearest cut at or after `index`. It may be the end of the history."""
        while index < self._length and self.log.roles[index] == "tool":
            index += 1
        return min(index, self._length)

    def cut_within(self, budget: int, after: int = 0) -> int:
        """The earliest cut, from `after` on, such that the messages after it fit the budget."""
        start, size = self._length, self.log.size
        while start > after and (budget := budget - size(start - 1)) >= 0:
            start -= 1
        return self.cut_after(start) if start else 0

    def fits(self, budget: int) -> bool:
        return self.cut_within(budget) == 0

    def last_exchange(self) -> int:
        """The position of the last message or, if that is a tool result, of the message that called the tool."""
        return self.cut_before(self._length)

    def first_user(self) -> int | None:
        return next((at for at in range(self._length) if self.log.roles[at] == "user"), None)

    def last_user(self, index: int | None = None) -> int | None:
        """The position of the last user message at or before `index`, or in the whole history."""
        roles, start = self.log.roles, self._length - 1 if index is None else min(index, self._length - 1)
        return next((at for at in range(start, -1, -1) if roles[at] == "user"), None)

    def last_user_text(self) -> str:
        return "" if (at := self.last_user()) is None else content_of(self[at])


class Embeddings(Protocol):
    """LangChain's interface."""

    def embed_documents(self, texts: list[str]) -> list[list[float]]: ...
    def embed_query(self, text: str) -> list[float]: ...


@dataclass(frozen=True)
class Tools:
    """What a strategy may use besides the history."""

    count: Tokenizer
    summarizer: Summarizer
    embeddings: Embeddings | None = None
    query: str = ""  # the last user message's text, or a probe's question
    system: Sequence[Message] = ()  # the system messages, which compare() shows to LangChain middleware
    # Tokens of the strategy's own model calls, by the model's name (None: the summarizer) and "read" or "written".
    spent: Counter[tuple[str | None, str]] = field(default_factory=Counter)

    def summarize(self, messages: Sequence[Message], budget: int) -> tuple[str, int]:
        """A summary within the budget, and the tokens that were read and written to make it."""
        text, cost = self.summarizer(messages, budget)
        self.spent[None, "written"] += min(cost, self.count(text))
        return text, cost


# The messages to send, the new memo, and the tokens that the strategy spent itself.
Chosen = tuple[list[Message], Memo, int]
Choose = Callable[[History, Memo, Tools], Chosen]


@dataclass(frozen=True)
class Strategy:
    name: str
    choose: Choose
    budget: int | None = None
    summarizes: bool = False
    offloads: int | None = None  # it replaces tool results of more tokens than this with a preview
    calls_models: bool = (
        False  # it calls a model directly, so compare() can count the calls but not cache them
    )
