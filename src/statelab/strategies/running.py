"""Running a strategy for one model call. apply(), the middleware and compare() all come through here."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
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

System = Sequence[tuple[int, Message]]  # each system message, with the number of other messages before it


def step(
    chosen: Strategy,
    history: History,
    system: System,
    memo: Memo,
    tools: Tools,
    may_have_thinking: bool = True,
) -> Chosen:
    """Run the strategy, put the system messages back, and drop signed thinking that is no longer valid.

    `memo` holds the strategy's name, the strategy's own memo, and the memo of thinking.py.
    """
    own = memo.get("memo", {}) if memo.get("strategy") == chosen.name else {}  # ignore another strategy's
    sent, own, cost = chosen.choose(history, own, tools)
    request, after = _with_system(sent, history, system), {"strategy": chosen.name, "memo": own}
    if may_have_thinking and has_signed_thinking(request):
        thread = _with_system(history[: len(sent)], history, system)
        untouched = next(compress(count(), map(is_not, request, thread)), min(len(request), len(thread)))
        request, after["thinking"] = without_stale_thinking(request, untouched, memo.get("thinking", {}))
    return request, after, cost


def _with_system(sent: list[Message], history: History, system: System) -> list[Message]:
    """Put each system message before the first sent message that followed it in the thread."""
    if not system or not system[-1][0]:
        return [*(message for _, message in system), *sent]
    request, waiting = [], list(system)[::-1]
    for message in sent:
        position = history.log.position_of(message) or 0
        while waiting and waiting[-1][0] <= position and message["role"] != "tool":
            request.append(waiting.pop()[1])
        request.append(message)
    return [*request, *(message for _, message in reversed(waiting))]


class Runner:
    """A strategy with its options. It holds nothing of any conversation."""

    def __init__(self, spec: Spec, tokenizer: str, summarizer: Any, embeddings: Embeddings | None) -> None:
        self.strategy, counter = strategy(spec), tokenizer_named(tokenizer)
        self._tools = Tools(counter, summarizer_for(summarizer, counter), embeddings)

    def __call__(self, messages: Sequence[Any], memo: Memo, format: Format) -> tuple[list[Any], Memo]:
        roles = format.roles(messages)
        positions = [at for at, role in enumerate(roles) if role in SYSTEM_ROLES]
        system = [(at - number, format.read(messages[at])) for number, at in enumerate(positions)]
        sources = list(messages)
        for at in reversed(positions):
            del sources[at], roles[at]
        log = Log(sources, self._tools.count, format, roles)
        history = History(log, len(sources), {})
        tools = replace(self._tools, query=history.last_user_text(), spent=Counter())
        request, memo, _ = step(self.strategy, history, system, memo, tools)
        given = {id(plain): messages[at] for (_, plain), at in zip(system, positions, strict=True)}

        def in_callers_format(message: Message) -> Any:
            if (at := log.positions.get(id(message))) is not None:
                return sources[at]
            if (at := log.position_of(message)) is not None:
                return format.changed(sources[at], message)
            return given.get(id(message)) or format.new(message)

        return [in_callers_format(message) for message in request], memo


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
    run = Runner(strategy, tokenizer, summarizer, embeddings)
    return run(list(messages), memo or {}, format_of(messages))
