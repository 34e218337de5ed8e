"""The three kinds of summarizer: the offline one, a function and a chat model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .errors import StatelabError
from .extractive import summarize
from .messages import Message, calls_of, content_of, text_of
from .tokens import Tokenizer

Ask = Callable[[list[Message]], str]

_PROMPT = (
    "Summarize the conversation below in at most {words} words. Keep every name, id, number and decision that "
    "may be needed later, and only the latest value of anything corrected. Keep the user's rules word for word. Say "
    "what came from a tool, and never report that as the user's words. Reply with the summary alone.\n\n"
)


def asking(model: Any, tags: Sequence[str] = ()) -> Ask:
    return lambda messages: str(model.invoke(messages, {"tags": list(tags)}).text)


def _asking_as_summarizer(model: Any) -> Ask:
    """The call is recorded as the summarizer's, and LangGraph does not stream it to the user."""
    return asking(model, ["summarization", "nostream"])


@dataclass(frozen=True)
class Summarizer:
    """With neither `ask` nor `function`, it is the offline one."""

    count: Tokenizer
    ask: Ask | None = None
    function: Callable[[str], str] | None = None

    @property
    def is_given(self) -> bool:
        """Whether the user gave one, so that it is not the offline one."""
        return self.ask is not None or self.function is not None

    def __call__(self, messages: Sequence[Message], budget: int) -> tuple[str, int]:
        read = sum(self.count(text_of(message)) for message in messages)
        if self.ask:
            prompt = _PROMPT.format(words=max(1, budget * 2 // 3)) + _transcript(messages)
            text, read = self.ask([{"role": "user", "content": prompt}]), self.count(prompt)
        elif self.function:
            if not isinstance(text := self.function(_transcript(messages)), str):
                raise StatelabError(f"A summarizer must return text, and this one returned {text!r:.60}.")
        else:
            text = summarize(((m["role"], content_of(m)) for m in messages), budget, self.count, marked=True)
        return text.strip(), read + self.count(text)


def _transcript(messages: Sequence[Message]) -> str:
    def said(message: Message) -> str:
        calls = (f"{call['function']['name']}({call['function']['arguments']})" for call in calls_of(message))
        return " ".join(filter(None, [content_of(message), *calls]))

    return "\n".join(f"{message['role']}: {said(message)}" for message in messages)


def summarizer_for(
    given: Any, count: Tokenizer, ask: Callable[[Any], Ask] = _asking_as_summarizer
) -> Summarizer:
    """From None, a chat model (which `ask` wraps), or a function from a transcript's text to its summary."""
    if given is None:
        return Summarizer(count)
    if hasattr(given, "invoke"):
        return Summarizer(count, ask=ask(given))
    if callable(given):
        return Summarizer(count, function=given)
    raise StatelabError(
        f"A summarizer is a LangChain chat model or a function from text to text, not {given!r:.60}."
    )
