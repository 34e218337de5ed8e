"""One conversation's real model calls as a thread, divided into turns."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from statelab.conversation import Usage
from statelab.run.builder import RunBuilder
from statelab.run.model import Gap, Invocation
from statelab.strategies.messages import SYSTEM_ROLES, Message, calls_of, content_of
from statelab.strategies.text import parsed

_LANGCHAINS_SUMMARY = "Here is a summary of the conversation"


class MessagePool:
    """Each request repeats the earlier messages. Here equal ones become one object, so `is` compares them."""

    def __init__(self) -> None:
        self._messages: dict[tuple[Any, ...], Message] = {}
        self._tools: dict[str, list[Any]] = {}

    def one(self, message: Message) -> Message:
        """When a framework sends a reply back, it may add the agent's name and respell the arguments."""
        functions = ((call["id"], call["function"]) for call in calls_of(message))
        calls = [
            (id_, each["name"], parsed(each["arguments"]) or each["arguments"]) for id_, each in functions
        ]
        name = None if message["role"] == "assistant" else message.get("name")
        spelled = json.dumps(calls, sort_keys=True) if calls else None
        key = message["role"], content_of(message), name, message.get("tool_call_id"), spelled
        return self._messages.setdefault(key, message)

    def tools(self, tools: list[Any]) -> list[Any]:
        return self._tools.setdefault(json.dumps(tools, default=str), tools)


@dataclass(eq=False)
class TracedCall:
    """Its messages and its tools come from one `MessagePool`."""

    request: list[Message]
    reply: Message | None = None
    tools: list[Any] = field(default_factory=list)
    model: str | None = None
    usage: Usage | None = None
    error: str | None = None
    start: datetime | None = None
    end: datetime | None = None
    trace_id: str | None = None
    thread_id: str | None = None
    user_id: str | None = None
    tool_span: str | None = None  # the id of the tool's span that it was made in
    agent: str | None = None
    label: str = ""  # names its thread, if that is not the main one
    is_summary: bool = False
    was_sent: bool = True
    response_id: str | None = None
    previous_response_id: str | None = None
    held: int | None = None  # how many messages the provider added. 0 if it added some that the trace lacks
    skipped_in_request: Counter[str] = field(default_factory=Counter)
    skipped_in_reply: Counter[str] = field(default_factory=Counter)

    @property
    def dialogue(self) -> list[Message]:
        return [message for message in self.request if message["role"] not in SYSTEM_ROLES]


def add_thread(builder: RunBuilder, thread_id: str, calls: Sequence[TracedCall]) -> None:
    builder.start_thread(thread_id)
    thread = _Thread(builder)
    own = [call for call in calls if not call.is_summary]
    following = iter(own)
    # A summarizer works for the agent's next call, so it belongs to that call's turn.
    leader, last, invocation = next(following), None, None
    for call in calls:
        starts_turn = leader is not last and _starts_turn(thread.last, leader)
        if not invocation or starts_turn or invocation.error or call.trace_id != thread.trace_id:
            kind = "input" if starts_turn else "resume"
            invocation = builder.start_invocation(kind, user_id=leader.user_id, started_at=call.start)
        last = leader
        thread.add(call, invocation)
        if call is leader:
            leader = next(following, leader)


def _starts_turn(before: TracedCall | None, call: TracedCall) -> bool:
    if not before:
        return True
    newest, same_trace = call.dialogue[-1:], call.trace_id == before.trace_id
    if not newest or newest[0]["role"] != "user":
        return False
    if before.reply is None:
        return newest != before.dialogue[-1:]  # the same input after a failure is a retry
    return not (
        same_trace and calls_of(before.reply) and any(m["role"] == "tool" for m in call.dialogue[-3:])
    )


class _Thread:
    def __init__(self, builder: RunBuilder) -> None:
        self._builder = builder
        self.last: TracedCall | None = None  # of the agent's own calls
        self.trace_id: str | None = None
        self._ids: dict[int, str] = {}  # by each message's id()
        self._summary = ""

    def add(self, call: TracedCall, invocation: Invocation) -> None:
        builder, self.trace_id = self._builder, call.trace_id
        if call.is_summary:
            ids = [self._ids.get(id(each)) or builder.message_id(each) for each in call.request]
            self._summary = content_of(call.reply or {}).strip()
        else:
            unseen = self._unseen_replies(call)
            ids = [self._id(message) for message in call.request]
            for at in unseen:  # without a call of their own, these messages would not be in the transcript
                builder.add_call(ids[:at], reply_id=ids[at], was_sent=False)
                builder.skipped["model call that only a later request shows"] += 1
            earlier = self.last.skipped_in_request + self.last.skipped_in_reply if self.last else Counter()
            builder.skipped.update(call.skipped_in_request - earlier + call.skipped_in_reply)
            self.last = call
        prompt = len(call.request) - len(call.dialogue)
        builder.add_call(
            ids,
            purpose="summary" if call.is_summary else "agent",
            reply_id=self._id(call.reply) if call.reply else None,
            options_id=builder.options_id({"tools": call.tools}) if call.tools else None,
            model=call.model,
            usage=call.usage,
            error=call.error,
            started_at=call.start,
            was_sent=call.was_sent,
            api=None if call.held is None else "responses",
            held=[[prompt, prompt + call.held]] if call.held else None,
        )
        if call.held == 0:
            invocation.gaps.append(Gap("sent", "The provider held earlier messages that the trace lacks."))
        if call.error:
            invocation.status, invocation.error = "error", call.error
        if call.end and invocation.started_at:
            invocation.duration_ms = (call.end - invocation.started_at).total_seconds() * 1000

    def _id(self, message: Message) -> str:
        if id(message) not in self._ids:
            text = content_of(message)
            quotes_summary = text.startswith(_LANGCHAINS_SUMMARY) or bool(
                self._summary and self._summary in text
            )
            # A trace that opens on a summary has nothing else of that history, so there it is an ordinary message.
            is_summary = bool(self.last) and message["role"] == "user" and quotes_summary
            self._ids[id(message)] = self._builder.message_id(message, is_summary)
        return self._ids[id(message)]

    def _unseen_replies(self, call: TracedCall) -> list[int]:
        """The positions of the replies since the last call's: the trace lacks the calls that made them."""
        found: list[int] = []
        for at in range(len(call.request) - 1, 0, -1):
            if (message := call.request[at])["role"] == "assistant":
                if id(message) in self._ids:
                    return found[::-1]
                found.append(at)
        return []
