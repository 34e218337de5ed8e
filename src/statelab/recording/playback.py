"""A model and tools that repeat a transcript through the user's own agent."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from statelab.conversation import Conversation
from statelab.endpoint.script import Script
from statelab.errors import StatelabError
from statelab.strategies.messages import SYSTEM_ROLES, Message, calls_of, content_of
from statelab.strategies.pairing import exchange_at
from statelab.strategies.turns import turn_numbers

_NO_RESULT = "(The transcript has no result for this call.)"


@dataclass
class _Segment:
    """The part of a transcript that one invocation of the agent plays."""

    turn: int
    input: list[Message]
    replies: list[Message] = field(default_factory=list)
    results: list[dict[str, str]] = field(default_factory=list)  # for each reply, its results by call id


class Playback:
    """Pass `.model`, `.tools` and `.system_prompt` to an agent, and run it on each of `.turns()`."""

    model: Any
    _example: str  # how to run the framework's agent, for an error message

    def __init__(self, conversation: Conversation) -> None:
        messages = list(conversation.messages)
        start = next((at for at, m in enumerate(messages) if m["role"] not in SYSTEM_ROLES), len(messages))
        self.system_prompt = "\n\n".join(map(content_of, messages[:start])) or None
        self._segments = _segments(conversation.id, messages[start:])
        self._schemas = _schemas(messages)
        self._playing, self._script = self._segments[0], Script()

    @property
    def tools(self) -> list[Any]:
        raise NotImplementedError

    def _input(self, messages: list[Message]) -> Any:
        """The messages, in the form that the framework's agent takes."""
        raise NotImplementedError

    def _result(self, tool_call_id: str) -> tuple[str, bool]:
        """A call's result, and whether the agent must stop there because no reply follows it."""
        results, played = self._playing.results, self._script.used
        return results[played - 1].get(tool_call_id, _NO_RESULT), played == len(results)

    def turns(self, limit: int | None = None) -> Iterator[Any]:
        """The input of each turn, from the start, up to `limit` turns. Run one before taking the next."""
        for segment in self._segments:
            if limit is not None and segment.turn > limit:
                return
            self._playing = segment
            self._script.reset(segment.replies)
            yield self._input([dict(message) for message in segment.input])
            if not self._script.used:
                raise StatelabError(
                    f"Turn {segment.turn} never reached the playback's model.",
                    f"Invoke the agent inside the loop: `for turn in play.turns(): {self._example}`.",
                )


def playback(conversation: Conversation, framework: str = "langgraph") -> Playback:
    """A model and tools that repeat a transcript, for LangChain's create_agent or for an Agno Agent."""
    if not isinstance(conversation, Conversation):
        kind = type(conversation).__name__
        raise StatelabError(f"playback() takes one conversation, such as statelab.load(path)[0], not {kind}.")
    if framework not in ("langgraph", "agno"):
        raise StatelabError(f"playback() takes framework='langgraph' or 'agno', not {framework!r}.")
    player: Playback = import_module(f"statelab.recording.{framework}.playback").Player(conversation)
    return player


def _segments(name: str, messages: list[Message]) -> list[_Segment]:
    """Cut a transcript wherever an agent would return. What comes after the last reply is not played."""
    roles, turns = [message["role"] for message in messages], turn_numbers(messages)
    try:  # a greeting before the first user message is part of the first input
        at = roles.index("assistant", roles.index("user"))
    except ValueError:
        problem = f"Conversation {name!r} has no user message with a reply, so nothing can be played."
        raise StatelabError(problem) from None
    segments: list[_Segment] = []
    next_input = messages[:at]
    while at < len(messages):
        message, exchange = messages[at], exchange_at(messages, at)
        if exchange.orphans:
            raise StatelabError(
                f"Conversation {name!r} has a tool result ({messages[exchange.orphans[0]]['tool_call_id']}) "
                "that answers no call just before it, so no agent could have produced it.",
                "Remove it, or add its call.",
            )
        if message["role"] == "assistant":
            if next_input or not calls_of(segments[-1].replies[-1]):
                segments.append(_Segment(turns[at], next_input))
                next_input = []
            calls = _with_distinct_ids(calls_of(message))
            segments[-1].replies.append({**message, "tool_calls": calls} if calls else message)
            answered = zip(exchange.results, _with_distinct_ids(list(exchange.results.values())), strict=True)
            segments[-1].results.append({call["id"]: content_of(messages[i]) for i, call in answered})
        else:
            next_input.append(message)
        at = exchange.stop
    return segments


def _with_distinct_ids(calls: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Agents find a result by its call's id, so a repeated id gets a suffix: a, a~1, a~2."""
    ids = [call["id"] for call in calls]
    repeats = [ids[:at].count(id_) for at, id_ in enumerate(ids)]
    return [{**c, "id": f"{c['id']}~{n}"} if n else c for c, n in zip(calls, repeats, strict=True)]


def _schemas(messages: list[Message]) -> dict[str, dict[str, Any]]:
    """A transcript has no tool definitions, so each tool takes every argument that it was ever given."""
    schemas: dict[str, dict[str, Any]] = {}
    for function in (call["function"] for message in messages for call in calls_of(message)):
        schema = schemas.setdefault(function["name"], {"type": "object", "properties": {}})
        try:
            names = json.loads(function["arguments"] or "{}").keys()
        except (ValueError, AttributeError):
            raise StatelabError(
                f"A call to {function['name']} has arguments that are not a JSON object, so an agent "
                f"cannot run it: {function['arguments'][:80]!r}"
            ) from None
        schema["properties"] |= {name: {} for name in names}
    return schemas
