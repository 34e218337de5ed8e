"""What became of each message of a thread: whether a request had it and, if not, what took it out."""

import html
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from statelab.database.deltas import Change, diff, walk
from statelab.run.model import Invocation, Item, Row, Story, Thread
from statelab.strategies.text import leaves, parsed

_NOT_SAID = ("field", "system", "summary")


class Loss(NamedTuple):
    fate: str  # dropped, cleared or summarized
    cause: str


@dataclass(frozen=True)
class Trail:
    """Where a value was, by the indexes of steps."""

    first: int | None  # where a message first held it
    seen: list[int]  # the calls that showed it to the model
    losses: list[tuple[int, Loss]]  # each call that lacked it after one that had it


def squeezed(text: str) -> str:
    """Letters and digits alone, so that a text is recognised however it was quoted or escaped."""
    return re.sub(r"[\W_]+", "", re.sub(r"\\[nt]", "", html.unescape(text)))


class Fates:
    def __init__(self, story: Story, thread: Thread) -> None:
        self.story, self.thread, self._items = story, thread, story.items
        self.said: list[str] = []  # all that was said, in order, even if it later left the state
        self.said_at: list[int] = []
        self._left: dict[str, list[tuple[int, Loss]]] = defaultdict(list)
        self._follow_state() if story.framework == "langgraph" else self._follow_calls()

    @cached_property
    def state_changes(self) -> list[tuple[int, Row, Change]]:
        return list(self.story.changes(self.thread, "state"))

    @cached_property
    def call_changes(self) -> list[tuple[int, Row, Change]]:
        return list(self.story.changes(self.thread, "agents_call"))

    def _say(self, index: int, ids: list[str]) -> None:
        self.said += (spoken := [id_ for id_ in ids if self._items[id_].kind not in _NOT_SAID])
        self.said_at += [index] * len(spoken)

    def _follow_state(self) -> None:
        for index, _, change in self.state_changes:
            self._say(index, change.appended)
            if removed := [id_ for id_ in change.removed if self._items[id_].kind != "field"]:
                new = [self._items[id_] for id_ in change.inserted + change.appended]
                loss, replaced = self._leaving(index, new), {_answers(item) for item in new} - {None}
                for id_ in removed:
                    cleared = _answers(self._items[id_]) in replaced
                    cause = f"{self.node_before(index)} replaced it in the state"
                    self._left[id_].append((index, Loss("cleared", cause) if cleared else loss))

    def _follow_calls(self) -> None:
        """With no state at each step to go by: what a request has after its last reply, and the reply it got."""
        if first := self.thread.steps[0].state:
            self._say(0, self.story.messages(first))
        for index, call, change in self.call_changes:
            new = change.appended
            replies = [at + 1 for at, id_ in enumerate(new) if self._items[id_].role == "assistant"]
            self._say(index, new[replies[-1] :] if replies and self.said else new)
            self._say(index + 1, [call["reply_id"]] if call["reply_id"] else [])

    def node_before(self, index: int) -> str:
        before, now = self.thread.steps[index - 1], self.thread.steps[index]
        node = before.state and before.state["next_node"]
        return f"the node {node}" if node and before.invocation is now.invocation else "the caller's input"

    def summarizing(self, index: int) -> list[Row]:
        """The summarizer's calls in the node that led to this step's state."""
        steps, calls = self.thread.steps, []
        for at in range(index - 1, -1, -1):
            if (
                steps[at].state is not steps[index - 1].state
                or steps[at].invocation is not steps[index].invocation
            ):
                break
            calls += [call] if (call := steps[at].call) and call["purpose"] == "summary" else []
        return calls

    def _leaving(self, index: int, new: list[Item]) -> Loss:
        before, now = self.thread.steps[index - 1].invocation, self.thread.steps[index].invocation
        if self.summarizing(index) or any(item.kind == "summary" for item in new):
            return Loss("summarized", f"{self.node_before(index)} replaced it with a summary")
        if before is now:
            return Loss("dropped", f"{self.node_before(index)} removed it from the state")
        return Loss("dropped", _began_without(before, now))

    def said_before(self, index: int) -> list[str]:
        return self.said[: bisect_right(self.said_at, index)]

    def loss(self, id_: str, index: int, added: list[Item]) -> Loss:
        """Why the call at this step lacks a message. `added` is what its request has that was never said."""
        if left := [loss for at, loss in self._left.get(id_, ()) if at <= index]:
            return left[-1]
        still = ", though it is still in the state" if self.thread.steps[index].state else ""
        if (call_id := _answers(self._items[id_])) and call_id in map(_answers, added):
            return Loss("cleared", f"the tool result was cleared from the request{still}")
        if self._has_summary(index, added):
            return Loss("summarized", f"a summary took its place in the request{still}")
        if still:
            return Loss("dropped", f"a trim or a window left it out of the request{still}")
        call = self.thread.steps[index].call
        if (
            call
            and call["held"] not in (None, "[]")
            and self._items[call["options_id"]].body.get("truncation") == "auto"
        ):
            return Loss("dropped", "the provider truncated it away, to fit the context window")
        return Loss("dropped", "the client left it out of the request")

    @cached_property
    def _summaries(self) -> list[tuple[int, str]]:
        """Each summary's step, and words by which to know it inside a system prompt."""
        found = []
        for index, step in enumerate(self.thread.steps):
            if step.call and step.call["purpose"] == "summary" and step.call["reply_id"]:
                text = self._items[step.call["reply_id"]].text
                longest = max((str(value) for _, value in leaves(parsed(text) or text)), key=len, default="")
                found += [(index, words)] if (words := squeezed(longest)[:60]) else []
        return found

    def _has_summary(self, index: int, added: list[Item]) -> bool:
        if any(item.kind == "summary" for item in added):
            return True
        known = self._summaries[: bisect_right(self._summaries, index, key=lambda pair: pair[0])]
        return bool(known) and any(known[-1][1] in squeezed(item.text) for item in added)

    def marked(self, index: int) -> list[tuple[str, Loss | None]]:
        """The request at this step, and in their places the earlier messages that it lacks, each with its loss."""
        call = self.thread.steps[index].call
        assert call
        sent = self.story.messages(call)
        if not self.thread.steps[index].agents_call:
            return [(id_, None) for id_ in sent]
        # Matched from the end, so that of two equal messages the later is taken for the one that was sent.
        said = self.said_before(index)[::-1]
        steps = list(walk(diff(said, sent[::-1]), len(said)))
        added = [self._items[what] for how, what in steps if how == "new"]
        losses: dict[bool, Loss] = {}

        def rows() -> Iterator[tuple[str, Loss | None]]:
            for how, what in steps:
                for id_ in [what] if how == "new" else said[what]:
                    if how != "gone" or id_ in self._left:
                        yield id_, self.loss(id_, index, added) if how == "gone" else None
                    else:  # all that are still in the state went the same way, unless they were cleared
                        cleared = _answers(self._items[id_]) in answered
                        if cleared not in losses:
                            losses[cleared] = self.loss(id_, index, added)
                        yield id_, losses[cleared]

        answered = set(map(_answers, added)) - {None}
        marked = self._from_a_question(list(rows())[::-1])
        lead = next((at for at, id_ in enumerate(sent) if self._items[id_].kind != "system"), len(sent))
        opening = set(sent[:lead])  # a system prompt comes before whatever is gone
        first = [at for at, (id_, _) in enumerate(marked) if id_ in opening][:lead]
        return [marked[at] for at in first] + [row for at, row in enumerate(marked) if at not in first]

    def _from_a_question(self, marked: list[tuple[str, Loss | None]]) -> list[tuple[str, Loss | None]]:
        """Of two equal replies, the one that is gone is the one whose question is."""
        start = None
        for at, (id_, loss) in enumerate(marked):
            if loss:
                start = at if start is None else start
            elif start and marked[start][0] == id_ and self._items[id_].role == "assistant":
                marked[start], marked[at] = marked[at], marked[start]
                start += 1
            else:
                start = None
        return marked

    def why_gone(self, id_: str, index: int) -> Loss:
        if (kind := self._items[id_].kind) in _NOT_SAID:
            what = "the summary" if kind == "summary" else "the system prompt"
            return Loss("dropped", f"it was only in {what}, which was then written again without it")
        call, said = self.thread.steps[index].call, self._ever_said
        assert call
        return self.loss(id_, index, [self._items[i] for i in self.story.messages(call) if i not in said])

    @cached_property
    def _ever_said(self) -> set[str]:
        return set(self.said)

    def trail(self, holders: set[str]) -> Trail:
        """Follow a value, given the ids of the messages that hold it."""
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
        return Trail(first, seen, losses)


def _answers(item: Item) -> str | None:
    """The call that a tool result answers."""
    return item.body.get("tool_call_id") if item.kind == "tool" else None


def _began_without(before: Invocation, now: Invocation) -> str:
    if not now["checkpointed"]:
        return "there is no checkpointer, and the caller did not pass it in again"
    if now.travels:
        return "this invocation went back to an earlier checkpoint"
    if now.overlaps(before):
        return "two turns ran at once, and this one began before it was saved"
    return "this invocation began from a state without it: a fork, a removal, or a thread that was lost"
