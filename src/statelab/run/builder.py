"""Building a run from a source that statelab did not record."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from statelab.database.deltas import Lists, Ops, diff
from statelab.recording.item_cache import field_pieces
from statelab.run.model import Call, Contents, Invocation, Item, Run, State, Thread
from statelab.run.windows import windows
from statelab.strategies.messages import Message, kind_of
from statelab.strategies.tokens import count_schemas, message_tokens, o200k


class RunBuilder:
    """Call `start_thread`, then `start_invocation`, then add its states and calls in the order they happened."""

    def __init__(self, name: str, has: Contents, framework: str | None = None) -> None:
        self._name, self._has, self._framework = name, has, framework
        self.skipped: Counter[str] = Counter()  # what the reader left out, by kind
        self.unredacted: dict[str, Message] = {}
        self._threads: list[Thread] = []
        self._items: dict[str, Item] = {}
        self._ids: dict[tuple[str, str], str] = {}
        self._lists: list[dict[str, Any]] = []
        # The last list of each series: its id, its fields' pieces, its messages and their tokens.
        self._last: dict[str, tuple[str, list[str], list[str], int]] = {}

    def start_thread(self, thread_id: str | None, **details: Any) -> None:
        self._threads.append(Thread(thread_id, **details))
        self._last = {}

    def drop_thread(self) -> None:
        """Leave out the thread that was started last, because the rest of it cannot be read."""
        self._threads.pop()

    def start_invocation(self, kind: str = "input", **details: Any) -> Invocation:
        """An input starts the next turn. A resume or an update belongs to the last one."""
        earlier = self._threads[-1].invocations
        starts_turn = kind == "input" and any(each.kind == "input" for each in reversed(earlier))
        earlier.append(Invocation(earlier[-1].turn + starts_turn if earlier else 1, kind, **details))
        return earlier[-1]

    def message_id(self, message: Message, is_summary: bool = False) -> str:
        return self._id("summary" if is_summary else kind_of(message), message)

    def role_of(self, message_id: str) -> str | None:
        return self._items[message_id].role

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

    def field_ids(self, fields: Mapping[str, Any]) -> list[str]:
        """For a state's fields other than its messages, as plain JSON values."""
        return [
            self._id("field", {"field": name, shape: piece})
            for name, value in fields.items()
            for shape, piece in field_pieces(value)
        ]

    def add_state(
        self, ids: Sequence[str], fields: Mapping[str, Any] | list[str], next_node: str | None = None
    ) -> None:
        """`ids` are the state's messages. `fields` is the rest of it, as field_ids() takes it or returns it."""
        pieces = fields if isinstance(fields, list) else self.field_ids(fields)
        id_, length, tokens = self._add_list("state", ids, extends_last=False, pieces=pieces)
        thread, state = self._threads[-1], State(id_, length, tokens, next_node)
        thread.invocations[-1].states.append(state)
        thread.add_step(thread.invocations[-1], state)

    def _add_list(
        self, series: str, ids: Sequence[str], extends_last: bool, pieces: Sequence[str] = ()
    ) -> tuple[str, int, int]:
        """A list is the pieces of a state's fields, then messages. The length and tokens are the messages'."""
        parent_id, old_pieces, whole, tokens = self._last.get(series, (None, [], [], 0))
        ops: Ops
        if whole and (extends_last or ids[: len(whole)] == whole):
            new = ids if extends_last else ids[len(whole) :]
            ops = [[0, len(whole)], *new]
            whole += new
        else:
            ops, whole, tokens, new = diff(whole, list(ids)), list(ids), 0, ids
        tokens += sum(self._items[each].tokens for each in new)
        # The two parts are compared apart, so that a field which changes does not make the messages slow.
        shift = len(old_pieces)
        ops = [op if isinstance(op, str) else [op[0] + shift, op[1] + shift] for op in ops]
        ops = diff(old_pieces, list(pieces)) + ops
        self._lists.append({"id": (id_ := f"list-{len(self._lists)}"), "parent_id": parent_id, "ops": ops})
        self._last[series] = id_, list(pieces), whole, tokens
        return id_, len(whole), tokens

    def run(self) -> Run:
        threads, lists = [each for each in self._threads if each.steps], Lists(self._name, self._lists)
        run = Run(self._name, self._has, threads, self._items, lists, [], self._framework, self.skipped)
        run.unredacted = self.unredacted
        if self._has.states and not self._has.requests:
            for thread in threads:
                self._last = {}
                for call, ids in windows(run, thread).items():
                    call.id, call.message_count, call.tokens = self._add_list(
                        "agent", ids, extends_last=False
                    )
                    call.is_inferred = True
            run.lists = Lists(self._name, self._lists)
        return run


def _tokens(kind: str, body: dict[str, Any]) -> int:
    if kind == "field":
        return o200k(json.dumps([*body.values()][-1], ensure_ascii=False, default=str))
    return count_schemas(body.get("tools")) if kind == "options" else message_tokens(body)
