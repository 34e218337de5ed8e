"""A model and tools that repeat a transcript through the user's own agent."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from statelab.conversation import Conversation
from statelab.endpoint.script import Script
from statelab.errors import StatelabError
from statelab.strategies.messages import SYSTEM_ROLES, Message, calls_of, content_of

_NO_RESULT = "(The transcript has no result for this call.)"


@dataclass
class _Invoke:
    """What one invoke is given, and each reply that it gets, with that reply's tool results by id."""

    given: list[Message]
    replies: list[Message] = field(default_factory=list)
    results: list[dict[str, str]] = field(default_factory=list)


class Playback(ABC):
    """Pass `.model`, `.tools` and `.system_prompt` to an agent, and run it on each of `.turns()`."""

    model: Any
    _usage: str

    def __init__(self, conversation: Conversation) -> None:
        messages = list(conversation.messages)
        opening = next((at for at, m in enumerate(messages) if m["role"] not in SYSTEM_ROLES), len(messages))
        self.system_prompt = "\n\n".join(map(content_of, messages[:opening])) or None
        self._invokes = _invokes(conversation.id, messages[opening:])
        self._schemas = _schemas(messages)
        self._playing, self._script = _Invoke([]), Script()

    @property
    @abstractmethod
    def tools(self) -> list[Any]: ...

    @abstractmethod
    def _input(self, messages: list[Message]) -> Any:
        """The messages, as the framework's agent takes them."""

    def _result(self, tool_call_id: str) -> tuple[str, bool]:
        """A call's result, and whether the agent must stop there because no reply follows it."""
        invoke, given = self._playing, self._script.given
        return invoke.results[given - 1].get(tool_call_id, _NO_RESULT), given == len(invoke.replies)

    def turns(self, limit: int | None = None) -> Iterator[Any]:
        """The input of each turn, from the start, up to `limit` turns. Run one before taking the next."""
        turn = 0
        for invoke in self._invokes:
            turn += bool(invoke.given)
            if limit is not None and turn > limit:
                return
            self._playing = invoke
            self._script.cue(invoke.replies)
            yield self._input([dict(message) for message in invoke.given])
            if not self._script.given:
                raise StatelabError(
                    f"Turn {turn} never reached the playback's model. Invoke the agent inside the loop: "
                    f"`for turn in play.turns(): {self._usage}`."
                )


def playback(conversation: Conversation, framework: str = "langgraph") -> Playback:
    """A model and tools that repeat a transcript, for LangChain's create_agent or for an Agno Agent."""
    if not isinstance(conversation, Conversation):
        raise StatelabError(
            f"playback() takes one conversation, such as statelab.load(path)[0], "
            f"not {type(conversation).__name__}."
        )
    if framework not in ("langgraph", "agno"):
        raise StatelabError(f"playback() plays to framework='langgraph' or 'agno', not {framework!r}.")
    played: Playback = import_module(f"statelab.recording.{framework}.playback").Player(conversation)
    return played


def _invokes(name: str, messages: list[Message]) -> list[_Invoke]:
    """Cut a transcript where an agent would return. What comes after the last reply is not played."""
    invokes: list[_Invoke] = []
    given: list[Message] = []
    for message in messages:
        last = invokes[-1] if invokes and not given else None
        if message["role"] == "tool" and last and calls_of(last.replies[-1]):
            waiting = [c["id"] for c in calls_of(last.replies[-1]) if c["id"] not in last.results[-1]]
            own = [id_ for id_ in waiting if id_.partition("~")[0] == message["tool_call_id"]]
            if own:
                last.results[-1][own[0]] = content_of(message)
                continue
        if message["role"] == "tool" and invokes:
            raise StatelabError(
                f"Conversation {name!r} has a tool result ({message['tool_call_id']}) that answers no call "
                "just before it, so no agent could have produced it. Remove it, or add its call."
            )
        if message["role"] != "assistant" or not (invokes or any(m["role"] == "user" for m in given)):
            given.append(message)  # a greeting before the first user message is part of the first input
            continue
        if not (last and calls_of(last.replies[-1])):
            last, given = _Invoke(given), []
            invokes.append(last)
        last.replies.append(_with_distinct_ids(message))
        last.results.append({})
    if not invokes:
        raise StatelabError(
            f"Conversation {name!r} has no user message with a reply, so nothing can be played."
        )
    return invokes


def _with_distinct_ids(reply: Message) -> Message:
    ids = [call["id"] for call in calls_of(reply)]
    calls = [
        {**call, "id": f"{call['id']}~{at}"} if call["id"] in ids[:at] else call
        for at, call in enumerate(calls_of(reply))
    ]
    return {**reply, "tool_calls": calls} if calls else reply


def _schemas(messages: list[Message]) -> dict[str, dict[str, Any]]:
    """A transcript has no tool definitions, so each tool takes the arguments that it was ever given."""
    schemas: dict[str, dict[str, Any]] = {}
    for function in (call["function"] for message in messages for call in calls_of(message)):
        schema = schemas.setdefault(function["name"], {"type": "object", "properties": {}})
        try:
            schema["properties"] |= {name: {} for name in json.loads(function["arguments"] or "{}").keys()}  # noqa: SIM118
        except (ValueError, AttributeError):
            raise StatelabError(
                f"A call to {function['name']} has arguments that are not a JSON object, so an agent "
                f"cannot run it: {function['arguments'][:80]!r}"
            ) from None
    return schemas
