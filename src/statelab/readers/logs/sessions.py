"""A coding agent's session as a thread.

Its log has each message once, and not the requests. So each request is rebuilt: it is all the messages since the
last compaction. The agent also sent text that it did not log, so the run does not claim to have real requests.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from statelab.conversation import Usage
from statelab.run.builder import RunBuilder
from statelab.run.model import Invocation
from statelab.strategies.messages import Message


@dataclass
class Input:
    messages: list[Message]
    starts_turn: bool = False  # a person wrote it, and not the agent's own program


@dataclass
class Reply:
    """One model call. `messages` are its reply and then the results of its tool calls, or none if it failed."""

    messages: list[Message] = field(default_factory=list)
    model: str | None = None
    usage: Usage | None = None
    time: datetime | None = None
    error: str | None = None


@dataclass
class Compaction:
    """From here on, the model is sent `kept` in place of all the earlier messages. `summary` is one of them."""

    kept: list[Message]
    summary: Message | None
    call: Reply | None = None  # the summarizer's


Event = Input | Reply | Compaction


def add_session(builder: RunBuilder, thread_id: str, events: Sequence[Event], tools: Any = None) -> None:
    builder.start_thread(thread_id)
    session = _Session(builder, builder.options_id({"tools": tools}) if tools else None)
    for event in events:
        if isinstance(event, Input):
            session.add_input(event)
        elif isinstance(event, Reply):
            session.add_reply(event)
        else:
            session.compact(event)
    if session.context:
        session.add_call(was_sent=False)


class _Session:
    def __init__(self, builder: RunBuilder, options_id: str | None) -> None:
        self._builder, self._options_id = builder, options_id
        self.context: list[str] = []
        self._sent = 0  # how much of the context the last request had
        self._invocation: Invocation | None = None
        self._has_new_input = False

    def add_input(self, event: Input) -> None:
        self.context += map(self._builder.message_id, event.messages)
        self._has_new_input |= event.starts_turn

    def add_reply(self, reply: Reply) -> None:
        ids = [self._builder.message_id(message) for message in reply.messages]
        self.add_call(reply_id=ids[0] if ids else None, error=reply.error, **_details(reply))
        if reply.error and self._invocation:
            self._invocation.status, self._invocation.error = "error", reply.error
        self.context += ids

    def compact(self, event: Compaction) -> None:
        builder, had_messages = self._builder, bool(self.context)
        if had_messages:
            self.add_call(was_sent=False)  # it has the last tool results, which only the summarizer read
            if call := event.call:
                reply_id = builder.message_id(call.messages[0]) if call.messages else None
                builder.add_call(self.context, purpose="summary", reply_id=reply_id, **_details(call))
        # A log that opens on a summary has nothing else of that history, so there it is an ordinary message.
        self.context = [
            builder.message_id(each, had_messages and each is event.summary) for each in event.kept
        ]
        self._sent = 0

    def add_call(self, **details: Any) -> None:
        time = details.get("started_at")
        if not self._invocation or self._has_new_input:
            self._invocation = self._builder.start_invocation(started_at=time)
        elif self._invocation.error and details.get("was_sent", True):
            self._invocation = self._builder.start_invocation("resume", started_at=time)
        new = self.context[self._sent :]
        self._builder.add_call(new, extends_last=self._sent > 0, options_id=self._options_id, **details)
        self._sent, self._has_new_input = len(self.context), False


def _details(reply: Reply) -> dict[str, Any]:
    return {"model": reply.model, "usage": reply.usage, "started_at": reply.time}
