"""Building a run from a source that statelab did not record."""

import json
from collections.abc import Sequence
from typing import Any

from statelab.database.deltas import Lists, Ops, diff
from statelab.run.model import Call, Contents, Invocation, Item, Run, Step, Thread
from statelab.strategies.messages import Message, kind_of
from statelab.strategies.tokens import message_tokens


class RunBuilder:
    """Call `start_thread`, then `start_invocation`, then add what happened in it, in order."""

    def __init__(self, name: str, has: Contents, framework: str | None = None) -> None:
        self._name, self._has, self._framework = name, has, framework
        self._threads: list[Thread] = []
        self._items: dict[str, Item] = {}
        self._ids: dict[tuple[str, str], str] = {}
        self._lists: list[dict[str, Any]] = []
        self._last: dict[str, tuple[str, list[str], int]] = {}  # of each series: its id, items and tokens

    def start_thread(self, thread_id: str | None) -> None:
        self._threads.append(Thread(thread_id))
        self._last = {}

    def start_invocation(self, turn: int, **details: Any) -> Invocation:
        self._threads[-1].invocations.append(invocation := Invocation(turn, **details))
        return invocation

    def message_id(self, message: Message) -> str:
        key = kind_of(message), json.dumps(message, sort_keys=True)
        if key not in self._ids:
            self._ids[key] = id_ = f"item-{len(self._ids)}"
            self._items[id_] = Item(key[0], message_tokens(message), key[1])
        return self._ids[key]

    def add_call(
        self, ids: Sequence[str], *, extends_last: bool = False, purpose: str = "agent", **details: Any
    ) -> None:
        """`ids` are the request's messages or, with `extends_last`, those that it adds to the last request."""
        id_, length, tokens = self._add_list(purpose, ids, extends_last)
        thread, call = self._threads[-1], Call(id_, length, tokens, purpose=purpose, **details)
        thread.invocations[-1].calls.append(call)
        thread.steps.append(Step(thread.invocations[-1], call=call))

    def _add_list(self, series: str, ids: Sequence[str], extends_last: bool) -> tuple[str, int, int]:
        parent_id, whole, tokens = self._last.get(series, (None, [], 0))
        ops: Ops
        if extends_last and whole:
            ops = [[0, len(whole)], *ids]
            whole += ids
        else:
            ops, whole, tokens = diff(whole, list(ids)), list(ids), 0
        tokens += sum(self._items[each].tokens for each in ids)
        self._lists.append({"id": (id_ := f"list-{len(self._lists)}"), "parent_id": parent_id, "ops": ops})
        self._last[series] = id_, whole, tokens
        return id_, len(whole), tokens

    def run(self) -> Run:
        lists = Lists(self._name, self._lists)
        return Run(self._name, self._has, self._threads, self._items, lists, framework=self._framework)
