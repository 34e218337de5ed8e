"""Running a strategy for one model call. apply(), the middleware and compare() all come through here."""

from collections.abc import Sequence
from itertools import compress, count
from operator import is_not
from typing import Any

from .errors import StatelabError
from .formats import Format, format_of
from .history import Chosen, Embeddings, History, Log, Memo, Strategy, Tools
from .messages import SYSTEM_ROLES, Message
from .specs import Spec, strategy
from .summarizers import summarizer_for
from .thinking import has_signed_thinking, without_stale_thinking
from .tokens import tokenizer_named

System = Sequence[tuple[int, Message]]  # each system message, after that many other messages


def step(
    chosen: Strategy, history: History, system: System, memo: Memo, tools: Tools, thinks: bool = True
) -> Chosen:
    """The whole request. `memo` has the strategy's name, its own memo, and what is known of signed thinking."""
    own = memo.get("memo", {}) if memo.get("strategy") == chosen.name else {}  # another's would mean nothing
    sent, own, cost = chosen.choose(history, own, tools)
    request, after = _with_system(sent, history, system), {"strategy": chosen.name, "memo": own}
    if thinks and has_signed_thinking(request):
        thread = _with_system(history[: len(sent)], history, system)
        untouched = next(compress(count(), map(is_not, request, thread)), min(len(request), len(thread)))
        request, after["thinking"] = without_stale_thinking(request, untouched, memo.get("thinking", {}))
    return request, after, cost


def _with_system(sent: list[Message], history: History, system: System) -> list[Message]:
    """Each system message goes ahead of the first message sent that came after it."""
    if not system or not system[-1][0]:
        return [*(message for _, message in system), *sent]
    request, waiting = [], list(system)[::-1]
    for message in sent:
        place = history.log.place_of(message) or 0
        while waiting and waiting[-1][0] <= place and message["role"] != "tool":
            request.append(waiting.pop()[1])
        request.append(message)
    return [*request, *(message for _, message in reversed(waiting))]


class Runner:
    """A strategy with its options. It holds nothing of any conversation."""

    def __init__(self, spec: Spec, tokenizer: str, summarizer: Any, embeddings: Embeddings | None) -> None:
        self.strategy, self._count, self._embeddings = strategy(spec), tokenizer_named(tokenizer), embeddings
        self._summarizer = summarizer_for(summarizer, self._count)

    def __call__(self, messages: Sequence[Any], memo: Memo, format: Format) -> tuple[list[Any], Memo]:
        roles = format.roles(messages)
        places = [at for at, role in enumerate(roles) if role in SYSTEM_ROLES]
        system = [(at - number, format.read(messages[at])) for number, at in enumerate(places)]
        sources = list(messages)
        for at in reversed(places):
            del sources[at], roles[at]
        log = Log(sources, self._count, format, roles)
        history = History(log, len(sources), {"summarizer": self._summarizer})
        summarizer = self._summarizer
        tools = Tools(
            history.last_user_text(), self._count, summarizer, self._embeddings, summarizer.is_given
        )
        request, memo, _ = step(self.strategy, history, system, memo, tools)
        given = {id(plain): messages[at] for (_, plain), at in zip(system, places, strict=True)}

        def written(message: Message) -> Any:
            if (at := log.places.get(id(message))) is not None:
                return sources[at]
            if (at := log.place_of(message)) is not None:
                return format.changed(sources[at], message)
            return given.get(id(message)) or format.new(message)

        return [written(message) for message in request], memo


def apply(
    strategy: Spec,
    messages: Sequence[Any],
    memo: Memo | None = None,
    *,
    tokenizer: str = "o200k",
    summarizer: Any = None,
    embeddings: Embeddings | None = None,
) -> tuple[list[Any], Memo]:
    """The messages to send, and a memo of plain JSON to pass in with the same conversation's next call.

    `messages` is the whole conversation, and is not changed: dicts in OpenAI's format, or the message objects
    of the `openai` client, Agno or LangChain. Without the last memo, a summary is paid for again.
    """
    if isinstance(messages, str | bytes) or not isinstance(messages, Sequence):
        raise StatelabError(f"apply() takes a list of messages, not {type(messages).__name__}.")
    if not isinstance(memo, dict | None):
        raise StatelabError(
            f"The memo is the dict that apply() returned last time, not {type(memo).__name__}."
        )
    return Runner(strategy, tokenizer, summarizer, embeddings)(
        list(messages), memo or {}, format_of(messages)
    )
