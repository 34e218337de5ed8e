"""What became of each message of a thread: whether a request had it and, if not, what removed it."""

import html
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from statelab.database.deltas import Change
from statelab.language import translatable
from statelab.run.changes import (
    NOT_CONVERSATION,
    added_to_requests,
    added_to_state,
    call_changes,
    state_changes,
)
from statelab.run.model import Call, Invocation, Item, Run, State, Thread
from statelab.strategies.messages import calls_of, content_of
from statelab.strategies.text import leaves, parsed

_SUMMARY_HEADING = re.compile(
    r"\W*(?:here is a |this is a )?summary of (?:\w+ ){0,2}conversation", re.IGNORECASE
)


class Loss(NamedTuple):
    how: str  # dropped, cleared or summarized
    wording: str  # of the cause. It may have the field {who}
    node: str | None = None  # that changed the state. With None, the caller's input did

    @property
    def cause(self) -> str:
        """In English, as findings are."""
        return self.cause_in(str)

    def cause_in(self, language: Callable[[str], str]) -> str:
        """`language` gives the translation of an English text."""
        return language(self.wording).format(who=_who(self.node, language))


def _who(node: str | None, language: Callable[[str], str] = str) -> str:
    wording = translatable("the node {node}") if node else translatable("the caller's input")
    return language(wording).format(node=node)


@dataclass(frozen=True)
class ValueHistory:
    """Where a value was. Each number is the index of a step."""

    first: int | None  # where a message first held it
    seen: list[int]  # the calls that showed it to the model
    losses: list[tuple[int, Loss]]  # each call that lacked it after one that had it


def letters_and_digits(text: str) -> str:
    """The text in a form that is the same however it was quoted or escaped."""
    return re.sub(r"[\W_]+", "", re.sub(r"\\[nt]", "", html.unescape(text)))


def answered_call(item: Item) -> str | None:
    """The id of the tool call that this item answers, if it is a tool result."""
    return item.body.get("tool_call_id") if item.kind == "tool" else None


class MessageHistory:
    def __init__(self, run: Run, thread: Thread) -> None:
        self.run, self.thread, self.steps, self.items = run, thread, thread.steps, run.items
        self.state_changes, self.call_changes = state_changes(run, thread), call_changes(run, thread)
        added = (
            added_to_state(run, thread, self.state_changes)
            if run.has.every_state
            else added_to_requests(run, thread, self.call_changes)
        )
        said = [(index, id_) for index, id_ in added if self.items[id_].kind not in NOT_CONVERSATION]
        self.said = [id_ for _, id_ in said]  # the whole conversation, even what later left the state
        self.said_at = [index for index, _ in said]

    @property
    def sent_changes(self) -> Sequence[tuple[int, Call | State, Change]]:
        """The changes of the agent's requests or, for a source that has no calls, of its states."""
        return self.call_changes or self.state_changes

    def is_answer(self, call: Call) -> bool:
        """Whether the call's reply joined the conversation, unlike a router's. True if the source cannot tell."""
        return not (self.run.has.every_state and call.reply_id) or call.reply_id in self._ever_said

    def is_summary(self, id_: str, index: int) -> bool:
        """Whether this message of the request at this step is a summary, or holds the latest one."""
        item = self.items[id_]
        if item.role != "assistant" and item.kind != "tool" and _SUMMARY_HEADING.match(item.text):
            return True
        return (item.kind in NOT_CONVERSATION or id_ not in self._ever_said) and self._has_summary(
            index, [item]
        )

    def continues(self, index: int, earlier: Call) -> bool:
        """Whether the request at this step goes on from an earlier call: it has that call's reply, or a summary."""
        call = self.steps[index].call
        assert call
        ids = self.run.message_ids(call)
        if any(self.is_summary(id_, index) for id_ in ids[:4]):
            return True
        reply = _gist(self.items[earlier.reply_id]) if earlier.reply_id else None
        return any(
            self.items[id_].role == "assistant" and _gist(self.items[id_]) == reply for id_ in reversed(ids)
        )

    @cached_property
    def left_out_pauses(self) -> list[tuple[Invocation, Invocation, list[str]]]:
        """Each paused invocation that the next input's request lacks, that input, and what the paused one said.

        This is for a source that keeps each run apart. A graph's state holds a paused turn like any other.
        """
        found = []
        for paused, following in () if self.run.has.every_state else pairwise(self.thread.invocations):
            if paused.status == "interrupted" and following.kind == "input" and following.checkpointed:
                said = self._said_by_turn[paused.turn]
                # A recording may begin in the middle of a session, and then its first turn has all before it.
                start = max(
                    (at for at, id_ in enumerate(said) if self.items[id_].role == "user"), default=None
                )
                call = next((each for each in following.calls if each.is_agents), None)
                if start is not None and call and not following.lacks("sent"):
                    sent = self.run.message_ids(call)
                    had_history = any(state.message_count for state in paused.states[:1])
                    sends_history = any(self.items[id_].role == "assistant" for id_ in sent)
                    if said[start] not in sent and (sends_history or not had_history):
                        found.append((paused, following, said[start:]))
        return found

    @cached_property
    def _said_by_turn(self) -> dict[int, list[str]]:
        said = defaultdict(list)
        for index, id_ in zip(self.said_at, self.said, strict=True):
            is_reply = self.items[id_].role == "assistant"  # which is listed at the step after its call
            said[self.steps[max(0, index - is_reply)].turn].append(id_)
        return said

    @cached_property
    def _said_while_paused(self) -> set[str]:
        return {id_ for _, _, said in self.left_out_pauses for id_ in said}

    def count_said_before(self, index: int) -> int:
        return bisect_right(self.said_at, index)

    def changed_by(self, index: int) -> str:
        """Who made the change that led to this step's state."""
        return _who(self.changing_node(index))

    def changing_node(self, index: int) -> str | None:
        """The node that led to this step's state, or None if the caller's input did."""
        before, now = self.steps[index - 1], self.steps[index]
        return before.state.next_node if before.state and before.invocation is now.invocation else None

    def summary_calls_before(self, index: int) -> list[Call]:
        """The summarizer's calls in the node that led to this step's state."""
        steps, calls = self.steps, []
        for step in (steps[at] for at in range(index - 1, -1, -1)):
            if step.state is not steps[index - 1].state or step.invocation is not steps[index].invocation:
                break
            if step.call and step.call.purpose == "summary":
                calls.append(step.call)
        return calls

    @cached_property
    def left_state(self) -> dict[str, list[tuple[int, Loss]]]:
        """For each message that was removed from the state, the steps at which that happened, and why."""
        left: dict[str, list[tuple[int, Loss]]] = defaultdict(list)
        for index, _, change in self.state_changes if self.run.has.every_state else ():
            if removed := [id_ for id_ in change.removed if self.items[id_].kind != "field"]:
                new = [self.items[id_] for id_ in change.inserted + change.appended]
                usual, replaced = self._why_removed(index, new), set(map(answered_call, new)) - {None}
                cleared = Loss(
                    "cleared", translatable("{who} replaced it in the state"), self.changing_node(index)
                )
                for id_ in removed:
                    left[id_].append(
                        (index, cleared if answered_call(self.items[id_]) in replaced else usual)
                    )
        return left

    def _why_removed(self, index: int, new: list[Item]) -> Loss:
        before, now = self.steps[index - 1].invocation, self.steps[index].invocation
        if self.summary_calls_before(index) or any(item.kind == "summary" for item in new):
            return Loss(
                "summarized", translatable("{who} replaced it with a summary"), self.changing_node(index)
            )
        if before is now:
            return Loss("dropped", translatable("{who} removed it from the state"), self.changing_node(index))
        return Loss("dropped", _why_it_began_without(before, now))

    def loss(self, id_: str, index: int, inserted: list[Item]) -> Loss:
        """Why the call at this step lacks a message. `inserted` is what its request has that nobody said."""
        if left := [loss for at, loss in self.left_state.get(id_, ()) if at <= index]:
            return left[-1]
        if id_ in self._said_while_paused:
            return Loss(
                "dropped", translatable("its run is paused, and a paused run is left out of the history")
            )
        step = self.steps[index]
        if (call_id := answered_call(self.items[id_])) and call_id in map(answered_call, inserted):
            return Loss(
                "cleared",
                translatable("the tool result was cleared from the request, though it is still in the state")
                if step.state
                else translatable("the tool result was cleared from the request"),
            )
        if self._has_summary(index, inserted):
            return Loss(
                "summarized",
                translatable("a summary took its place in the request, though it is still in the state")
                if step.state
                else translatable("a summary took its place in the request"),
            )
        if step.state:
            return Loss(
                "dropped",
                translatable(
                    "a trim or a window left it out of the request, though it is still in the state"
                ),
            )
        if step.call and step.call.held and self.run.options(step.call).get("truncation") == "auto":
            return Loss("dropped", translatable("the provider truncated it away, to fit the context window"))
        return Loss("dropped", translatable("the client left it out of the request"))

    @cached_property
    def _summaries(self) -> list[tuple[int, str]]:
        """Each summary's step, and its opening letters, by which it can be found inside a system prompt."""
        found = []
        for index, step in enumerate(self.steps):
            if step.call and step.call.purpose == "summary" and step.call.reply_id:
                text = self.items[step.call.reply_id].text
                longest = max((str(value) for _, value in leaves(parsed(text) or text)), key=len, default="")
                if opening := letters_and_digits(longest)[:60]:
                    found.append((index, opening))
        return found

    def _has_summary(self, index: int, inserted: list[Item]) -> bool:
        if any(item.kind == "summary" for item in inserted):
            return True
        earlier = bisect_right(self._summaries, index, key=lambda pair: pair[0])
        return bool(earlier) and any(
            self._summaries[earlier - 1][1] in letters_and_digits(item.text) for item in inserted
        )

    def why_gone(self, id_: str, index: int) -> Loss:
        """Why the call at this step lacks a message, which may be a summary or a system prompt."""
        if (kind := self.items[id_].kind) in NOT_CONVERSATION:
            return Loss(
                "dropped",
                translatable("it was only in the summary, which was then written again without it")
                if kind == "summary"
                else translatable(
                    "it was only in the system prompt, which was then written again without it"
                ),
            )
        call = self.steps[index].call
        assert call
        inserted = [self.items[each] for each in self.run.message_ids(call) if each not in self._ever_said]
        return self.loss(id_, index, inserted)

    @cached_property
    def _ever_said(self) -> set[str]:
        return set(self.said)

    def follow(self, holders: set[str]) -> ValueHistory:
        """Follow a value through the requests, given the ids of the messages that hold it."""
        first = next((at for id_, at in zip(self.said, self.said_at, strict=True) if id_ in holders), None)
        seen: list[int] = []
        losses: list[tuple[int, Loss]] = []
        present: list[str] = []
        for index, _, change in self.call_changes:
            before = list(present)
            for id_ in filter(holders.__contains__, change.removed):
                present.remove(id_)
            present += filter(holders.__contains__, change.inserted + change.appended)
            if present:
                seen.append(index)
            elif before:
                losses.append((index, self.why_gone(before[-1], index)))
        return ValueHistory(first, seen, losses)


def _gist(reply: Item) -> tuple[str, list[str]]:
    """What stays the same when a client stores a reply in a form of its own."""
    return content_of(reply.body).strip(), [call["id"] for call in calls_of(reply.body)]


def _why_it_began_without(before: Invocation, now: Invocation) -> str:
    if not now.checkpointed:
        return translatable("there is no checkpointer, and the caller did not pass it in again")
    if now.is_time_travel:
        return translatable("this invocation went back to an earlier checkpoint")
    if now.overlaps(before):
        return translatable("two turns ran at once, and the later one began before the earlier was saved")
    return translatable(
        "this invocation began from a state without it: a fork, a removal, or a thread that was lost"
    )
