"""Collecting OpenAI-format messages from whatever a reader finds, and counting what it leaves out."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from statelab.conversation import Conversation, Usage
from statelab.endpoint.backends import OFFLINE_MODEL
from statelab.errors import StatelabError
from statelab.readers.usage import DETAILS, model_in, time_in, usage_in
from statelab.strategies.messages import ROLES, Message, calls_of, tool_call
from statelab.strategies.text import fold
from statelab.words import serialized

_ALIASES = {
    "user": "human customer client visitor prompter usuario usuaria humano cliente 用户 客户 顾客",
    "assistant": "ai gpt chatgpt bot chatbot agent model claude gemini asistente agente ia modelo "
    "助手 助理 客服 机器人 模型",
    "system": "sistema 系统",
    "tool": "function observation herramienta 工具",
}
_ROLE = {role: role for role in ROLES} | {
    alias: role for role, all_ in _ALIASES.items() for alias in all_.split()
}


def known_role(name: Any) -> str | None:
    return _ROLE.get(name) or _ROLE.get(fold(name).strip()) if isinstance(name, str) else None


def role_named(name: Any) -> str:
    if role := known_role(name):
        return role
    raise StatelabError(f"the role is {name!r:.40}, but must be one of {', '.join(ROLES)}.")


@contextmanager
def located(place: str) -> Iterator[None]:
    """Start the message of any error with this place. An unexpected type or key also means a bad file."""
    try:
        yield
    except StatelabError as error:
        raise StatelabError(f"{place}: {error.problem}" if place else error.problem, error.fix) from None
    except KeyError as error:
        raise StatelabError(f"{place}: the field {error} is missing.".lstrip(": ")) from None
    except (AttributeError, IndexError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise StatelabError(f"{place}: a field has the wrong type or value ({error}).".lstrip(": ")) from None


class Builder:
    def __init__(self, is_strict: bool = False) -> None:
        self.is_strict = is_strict  # whether to refuse a message that has only blocks of unknown kinds
        self.messages: list[Message] = []
        self.skipped: Counter[str] = Counter()
        self._waiting: list[tuple[str, str]] = []  # the id and the tool of each call that has no result yet
        self.model: str | None = None
        self._usage: dict[int, Usage] = {}
        self._times: dict[int, float] = {}

    def read_details(self, fields: dict[str, Any], start: int = 0) -> None:
        """Take the model, usage and time from the source's own fields, for the messages from `start` on."""
        if not DETAILS.isdisjoint(fields):
            self.add_details(start, model_in(fields), usage_in(fields), time_in(fields))

    def add_details(self, start: int, model: str | None, usage: Usage | None, time: float | None) -> None:
        """They belong to the last reply among the messages from `start` on."""
        places = range(len(self.messages) - 1, start - 1, -1)
        reply = None
        for at in places:
            if self.messages[at]["role"] == "assistant":
                reply = at
                break
        if places and time is not None:
            self._times[places[0] if reply is None else reply] = time
        if reply is not None and model != OFFLINE_MODEL:  # the offline model has no bill
            self.model = model or self.model
            if usage:
                self._usage[reply] = usage

    def say(self, role: str, text: str | None, name: Any = None) -> None:
        self.messages.append({"role": role, "content": text, **({"name": str(name)} if name else {})})
        self._waiting = []

    def call(self, name: Any, arguments: Any, call_id: Any = None) -> None:
        """Add a tool call to the last message if it is the assistant's, or else to a new one."""
        if not isinstance(name, str) or not name:
            raise StatelabError("a tool call needs the name of its tool.")
        if not self.messages or self.messages[-1]["role"] != "assistant":
            self.say("assistant", None)
        message = self.messages[-1]
        call_id = str(call_id or f"call_{len(self.messages)}_{len(calls_of(message))}")
        message["content"] = message["content"] or None
        message.setdefault("tool_calls", []).append(
            tool_call(call_id, name, "{}" if arguments is None else serialized(arguments))
        )
        self._waiting.append((call_id, name))

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def result(self, text: str, call_id: Any = None, name: Any = None) -> None:
        """Add a tool result.

        Without an id it answers the oldest open call to its tool, or else to any. If none is open, one is added.
        """
        if not call_id and not self._waiting:
            self.call(name or "tool", None)
        call_id = str(
            call_id or next((id_ for id_, tool in self._waiting if tool == name), self._waiting[0][0])
        )
        if answered := next((call for call in self._waiting if call[0] == call_id), None):
            self._waiting.remove(answered)
        self.messages.append({"role": "tool", "tool_call_id": call_id, "content": text})

    def conversation(self, name: str, **labels: Any) -> Conversation:
        known: dict[str, Any] = {"model": self.model, "usage": self._usage, "times": self._times}
        return Conversation(name, self.messages, skipped=dict(self.skipped), **known | labels)
