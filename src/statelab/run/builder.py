"""Building a run from a source that statelab did not record."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from statelab.database.deltas import Lists, Ops, diff
from statelab.recording.item_cache import field_pieces
from statelab.run.model import Call, Contents, Invocation, Item, Run, State, Thread
from statelab.strategies.messages import Message, kind_of
from statelab.strategies.tokens import count_schemas, message_tokens, o200k


class RunBuilder:
    """Call `start_thread`, then `start_invocation`, then add its states and calls in the order they happened."""

    def __init__(self, name: str, has: Contents, framework: str | None = None) -> None:
        self._name, self._has, self._framework = name, has, framework
        self.skipped: Counter[str] = Counter()  # what the reader left out, by kind
        self._threads: list[Thread] = []
        self._items: dict[str, Item] = {}
        self._ids: dict[tuple[str, str], str] = {}
        self._lists: list[dict[str, Any]] = []
        self._last: dict[str, tuple[str, list[str], int]] = {}  # of each series: its id, items and tokens

    def start_thread(self, thread_id: str | None) -> None:
        self._threads.append(Thread(thread_id))
        self._last = {}

    def start_invocation(self, kind: str = "input", **details: Any) -> Invocation:
        """An input starts the next turn. A resume or an update belongs to the last one."""
        earlier = self._threads[-1].invocations
        starts_turn = kind == "input" and any(each.kind == "input" for each in reversed(earlier))
        earlier.append(Invocation(earlier[-1].turn + starts_turn if earlier else 1, kind, **details))
        return earlier[-1]

    def message_id(self, message: Message, is_summary: bool = False) -> str:
        return self._id("summary" if is_summary else kind_of(message), message)

    def options_id(self, options: dict[str, Any]) -> str:
        """For a request's settings, with its tool definitions under "tools"."""
        return self._id("options", options)

    def _id(self, kind: str, body: dict[str, Any]) -> str:
        key = kind, json.dumps(body, sort_keys=kind != "field", ensure_ascii=False, default=str)
        if key not in self._ids:
            self._ids[key] = id_ = f"item-{len(self._ids)}"
            self._items[id_] = Item(kind, _tokens(kind, body), key[1])
        return self._ids[key]

    def add_call(
        self, ids: Sequence[str], *, extends_last: bool = False, purpose: str = "agent", **details: Any
    ) -> None:
        """`ids` are the request's messages or, with `extends_last`, those that it adds to the last request."""
        id_, length, tokens = self._add_list(purpose, ids, extends_last)
        thread, call = self._threads[-1], Call(id_, length, tokens, purpose=purpose, **details)
        thread.invocations[-1].calls.append(call)
        thread.add_step(thread.invocations[-1], call)

    def add_state(self, ids: Sequence[str], fields: Mapping[str, Any], next_node: str | None = None) -> None:
        """`ids` are the state's messages, and `fields` the rest of it, as plain JSON values."""
        pieces = [
            self._id("field", {"field": name, shape: piece})
            for name, value in fields.items()
            for shape, piece in field_pieces(value)
        ]
        id_, _, tokens = self._add_list("state", [*pieces, *ids], extends_last=False)
        tokens -= sum(self._items[each].tokens for each in pieces)
        thread, state = self._threads[-1], State(id_, len(ids), tokens, next_node)
        thread.invocations[-1].states.append(state)
        thread.add_step(thread.invocations[-1], state)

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
        threads, lists = [each for each in self._threads if each.steps], Lists(self._name, self._lists)
        return Run(self._name, self._has, threads, self._items, lists, [], self._framework, self.skipped)


def _tokens(kind: str, body: dict[str, Any]) -> int:
    if kind == "field":
        return o200k(json.dumps([*body.values()][-1], ensure_ascii=False, default=str))
    return count_schemas(body.get("tools")) if kind == "options" else message_tokens(body)
