"""A run: threads, their invocations, and each invocation's model calls and states.

A recording, a transcript and every other source become this. Code that reads a run asks `Run.has` what
the source could show, and never which framework it came from.
"""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

from statelab.conversation import Usage
from statelab.database.deltas import Lists
from statelab.errors import StatelabError
from statelab.language import translatable
from statelab.strategies.messages import Message, text_of

# What a gap in a recording can leave out.
MISSING = {
    "everything": translatable("what happened"),
    "calls": translatable("the model calls"),
    "sent": translatable("part of what the model saw"),
    "state": translatable("the state"),
    "stored": translatable("the bytes stored"),
    "tools": translatable("the tool calls"),
    "store": translatable("the use of the store"),
    "config": translatable("the config, the context or the ending"),
}


@dataclass(frozen=True)
class Contents:
    """What a run's source could show."""

    requests: bool = False  # the real ones. Otherwise each reply is assumed to have been sent all before it
    states: bool = False  # the state, at least before and after each invocation
    every_state: bool = False  # the state at every step, so that a change can be traced to a node
    stored_bytes: bool = False
    context: bool = False  # the config, the context and the use of the store
    user_added_to_context: bool = False  # the framework adds `user_id` to the context by itself


@dataclass(eq=False)
class Item:
    """A message, a piece of a state field, or a request's options. Equal ones share one id."""

    kind: str  # system, dialogue, tool, summary, field or options
    tokens: int
    serialized: str

    @cached_property
    def body(self) -> Message:
        return dict(json.loads(self.serialized))

    @cached_property
    def text(self) -> str:
        return self.serialized if self.kind in ("field", "options") else text_of(self.body)

    @property
    def role(self) -> str | None:
        return self.body.get("role")


@dataclass(eq=False, slots=True)
class Call:
    """One request to a model, and its reply. `Run.message_ids` gives its messages."""

    id: str
    message_count: int
    tokens: int
    reply_id: str | None = None
    options_id: str | None = None  # its settings and tool definitions
    purpose: str = "agent"  # or "summary"
    node: str | None = None
    model: str | None = None
    error: str | None = None
    usage: Usage | None = None
    api: str | None = None  # "chat" or "responses"
    wire_tokens: int | None = None  # what the client sent, without what the provider added
    held: list[list[int]] | None = None  # [start, stop] of each range of messages that the provider added
    started_at: datetime | None = None
    was_sent: bool = True  # False for a transcript's last request: the one that would come next
    is_inferred: bool = False  # its messages are the newest of those stored that fit the provider's count

    @property
    def is_agents(self) -> bool:
        """Whether it is the conversation's own call, and not a summarizer's or a memory manager's."""
        return self.purpose == "agent" and self.node != "memory manager"


@dataclass(eq=False, slots=True)
class State:
    """The thread's state at one moment. `Run.message_ids` and `Run.fields` give its content."""

    id: str
    message_count: int
    tokens: int  # in its messages
    next_node: str | None = None


class ToolRun(NamedTuple):
    call_id: str | None
    name: str
    arguments: Any


class StoreOp(NamedTuple):
    op: str  # read, put or delete
    namespace: tuple[str, ...]
    key: str
    value: Any


class Checkpoint(NamedTuple):
    id: str  # ids sort by time
    parent_id: str | None


class Gap(NamedTuple):
    """A part of an invocation that the recorder missed."""

    missing: str
    why: str


@dataclass(eq=False)
class Invocation:
    """One call of the agent. A turn is an invocation with new input, and the resumes that follow it."""

    turn: int
    kind: str = "input"  # or "resume", or "update"
    status: str = "done"  # or "interrupted", "error", "abandoned" or "unfinished"
    error: str | None = None
    waiting: Any = None  # what an interrupted invocation asks of whoever resumes it
    user_id: str | None = None
    config: Any = None
    context: Any = None
    saved_secrets: list[str] = field(default_factory=list)  # the names of secrets that the framework saved
    checkpointed: bool = False
    bytes_by_namespace: Counter[str] = field(default_factory=Counter)  # "" is the outer graph's namespace
    started_at: datetime | None = None
    duration_ms: float | None = None
    calls: list[Call] = field(default_factory=list)
    states: list[State] = field(default_factory=list)
    tools: list[ToolRun] = field(default_factory=list)
    store_ops: list[StoreOp] = field(default_factory=list)
    checkpoints: list[Checkpoint] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)

    @property
    def stored_bytes(self) -> int:
        """The bytes that this invocation wrote."""
        return self.bytes_by_namespace.total()

    def lacks(self, what: str) -> bool:
        """Whether a gap in the recording left this out."""
        return any(gap.missing in (what, "everything") for gap in self.gaps)

    @property
    def is_time_travel(self) -> bool:
        """Whether its caller named the checkpoint to continue from."""
        return bool(((self.config or {}).get("configurable") or {}).get("checkpoint_id"))

    def overlaps(self, other: "Invocation") -> bool:
        if not (self.started_at and other.started_at):
            return False
        first = self if self.started_at <= other.started_at else other
        return abs(other.started_at - self.started_at) < timedelta(milliseconds=first.duration_ms or 0)


@dataclass(eq=False, slots=True)
class Step:
    """A state, the model call that was made from it, or both."""

    invocation: Invocation
    state: State | None = None
    call: Call | None = None
    tools: tuple[ToolRun, ...] = ()  # those that started between this step and the next
    store_ops_done: int = 0  # how many of `Run.store_ops` had happened by this step

    @property
    def turn(self) -> int:
        return self.invocation.turn

    @property
    def agents_call(self) -> Call | None:
        return self.call if self.call and self.call.is_agents else None


@dataclass(eq=False)
class Thread:
    """Invocations are in the order in which they began, even if they overlapped."""

    id: str | None
    invocations: list[Invocation] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    messages_field: str = "messages"  # the state's field that holds them. Only a checkpoint gives its name

    def add_step(self, invocation: Invocation, event: State | Call) -> Step:
        """A state starts a step. A call joins that step, or starts another if the step has a call already."""
        last = self.steps[-1] if self.steps and self.steps[-1].invocation is invocation else None
        if isinstance(event, State):
            self.steps.append(Step(invocation, event))
        elif last and not last.call:
            last.call = event
        else:
            self.steps.append(Step(invocation, last.state if last else None, event))
        return self.steps[-1]


@dataclass(eq=False)
class Run:
    name: str
    has: Contents
    threads: list[Thread]
    items: dict[str, Item]
    lists: Lists  # the item ids of each call and state, kept as changes so that memory is linear
    store_ops: list[tuple[Invocation, StoreOp]] = field(default_factory=list)  # of all threads, oldest first
    framework: str | None = None  # only for advice and labels, which use the framework's own words
    skipped: Counter[str] = field(default_factory=Counter)  # what the reader left out, by kind
    # The messages in which the reader hid a secret, as the source has them. Only load() gives these.
    unredacted: dict[str, Message] = field(default_factory=dict, repr=False)

    def only(self, thread_id: str | None) -> "Run":
        """The run with only this thread, or with all of them if the id is None."""
        if thread_id is None:
            return self
        if threads := [each for each in self.threads if each.id == str(thread_id)]:
            return replace(self, threads=threads)
        known = ", ".join(repr(each.id) for each in self.threads[:12])
        raise StatelabError(f"Run {self.name!r} has no thread {thread_id!r}.", f"Its threads: {known}.")

    def invocations(self) -> Iterator[Invocation]:
        return (invocation for thread in self.threads for invocation in thread.invocations)

    def message_ids(self, holder: Call | State) -> list[str]:
        ids = self.lists[holder.id]
        return ids[len(ids) - holder.message_count :]

    def messages(self, holder: Call | State) -> list[Message]:
        """Equal messages are one object, so do not change them."""
        return [self.items[id_].body for id_ in self.message_ids(holder)]

    def fields(self, state: State) -> dict[str, Any]:
        """A state's fields other than its messages. Lists and dicts are stored piece by piece."""
        ids = self.lists[state.id]
        whole: dict[str, Any] = {}
        for piece in (self.items[id_].body for id_ in ids[: len(ids) - state.message_count]):
            if "element" in piece:
                whole.setdefault(piece["field"], []).append(piece["element"])
            elif "entry" in piece:
                whole.setdefault(piece["field"], {}).update([piece["entry"]])
            else:
                whole[piece["field"]] = piece["value"]
        return whole

    def tool_names(self, call: Call) -> str:
        """The tools that a call offered, as one text for comparing."""
        tools = self.options(call).get("tools") or ()
        return " ".join(
            str((tool.get("function") or tool).get("name")) for tool in tools if isinstance(tool, dict)
        )

    def options(self, call: Call) -> dict[str, Any]:
        return self.items[call.options_id].body if call.options_id else {}
