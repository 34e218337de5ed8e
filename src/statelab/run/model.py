"""A recorded run read whole, as threads of steps. The inspector and the diagnosis both start here."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from statelab import paths
from statelab.database.connection import opened
from statelab.database.deltas import Change, Lists
from statelab.database.queries import fetched, is_agents, items_of, resolve
from statelab.strategies.messages import Message, text_of

Row = dict[str, Any]

_QUERIES = {
    "invocations": "SELECT * FROM invocations WHERE run_id = ? ORDER BY started_at, invocation_id",
    "calls": """SELECT call_id AS id, invocation_id, purpose, node, model, messages, tokens, wire_tokens, held,
        api, c.error, reply_id, options_id, parent_id, ops, c.started_at AS "at"
        FROM raw.calls c {run} ORDER BY "at" """,
    "snapshots": """SELECT snapshot_id AS id, invocation_id, next_node, messages, state_tokens, parent_id, ops,
        taken_at AS "at" FROM raw.snapshots s {run} ORDER BY s.rowid""",
    "tools": """SELECT invocation_id, tool_call_id, name, arguments, min(t.started_at) AS "at"
        FROM (SELECT * FROM raw.tool_starts UNION ALL BY NAME SELECT * FROM raw.tool_calls) t {run}
        GROUP BY ALL ORDER BY "at" """,
    "store": """SELECT invocation_id, op, namespace, key, value, happened_at AS "at"
        FROM store_ops WHERE run_id = ? ORDER BY "at" """,
    "checkpoints": """SELECT invocation_id, checkpoint_id, parent_id FROM raw.saves s {run}
        AND s.kind = 'checkpoint' AND namespace = '' ORDER BY checkpoint_id""",
    "gaps": "SELECT invocation_id, missing, why FROM gaps WHERE run_id = ? ORDER BY happened_at",
    "bytes": "SELECT invocation_id, sum(bytes) AS bytes FROM raw.saves {run} GROUP BY invocation_id",
}
_OF_RUN = "JOIN raw.invocations USING (invocation_id) WHERE run_id = ?"


@dataclass(eq=False)
class Item:
    """A message, a piece of a state field, or a request's options."""

    kind: str
    tokens: int
    spelt: str

    @cached_property
    def body(self) -> Message:
        return dict(json.loads(self.spelt))

    @cached_property
    def text(self) -> str:
        return self.spelt if self.kind in ("field", "options") else text_of(self.body)

    @property
    def role(self) -> str | None:
        return self.body.get("role")


@dataclass(eq=False)
class Invocation:
    """A row of the `invocations` view, with the rows that belong to it."""

    row: Row
    parts: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))

    def __getitem__(self, column: str) -> Any:
        return self.row[column]

    def json(self, column: str) -> Any:
        return json.loads(self.row[column] or "null")

    def lacks(self, what: str) -> bool:
        """Whether a gap in the recording left this out."""
        return any(gap["missing"] in (what, "everything") for gap in self.parts["gaps"])

    @property
    def travels(self) -> bool:
        """Whether its caller named the checkpoint to go on from."""
        return bool(((self.json("config") or {}).get("configurable") or {}).get("checkpoint_id"))

    def overlaps(self, other: "Invocation") -> bool:
        first, second = sorted((self, other), key=lambda each: each["started_at"])
        return bool(
            second["started_at"] < first["started_at"] + timedelta(milliseconds=first["duration_ms"] or 0)
        )


@dataclass(eq=False, slots=True)
class Step:
    """A state, the model call that was made from it, or both."""

    invocation: Invocation
    at: datetime
    state: Row | None = None
    call: Row | None = None

    @property
    def turn(self) -> int:
        return int(self.invocation["turn"])

    @property
    def agents_call(self) -> Row | None:
        return self.call if self.call and is_agents(self.call) else None


@dataclass(eq=False)
class Thread:
    """Invocations follow one another here, in the order in which they began, even if they overlapped."""

    id: str | None
    invocations: list[Invocation] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)


@dataclass(eq=False)
class Story:
    name: str
    framework: str
    threads: list[Thread]
    items: dict[str, Item]
    lists: Lists
    store_ops: list[Row] = field(default_factory=list)

    def messages(self, row: Row) -> list[str]:
        """The ids of a call's or a snapshot's messages."""
        ids = self.lists[row["id"]]
        return ids[len(ids) - row["messages"] :]

    def fields(self, state: Row) -> dict[str, Any]:
        """A snapshot's fields other than its messages, put together from their pieces."""
        ids = self.lists[state["id"]]
        whole: dict[str, Any] = {}
        for piece in (self.items[id_].body for id_ in ids[: len(ids) - state["messages"]]):
            if "element" in piece:
                whole.setdefault(piece["field"], []).append(piece["element"])
            elif "entry" in piece:
                whole.setdefault(piece["field"], {}).update([piece["entry"]])
            else:
                whole[piece["field"]] = piece["value"]
        return whole

    def changes(self, thread: Thread, of: str) -> Iterator[tuple[int, Row, Change]]:
        """(step's index, row, how it differs from the one before) for each "state", or each "agents_call"."""
        before = None
        for index, step in enumerate(thread.steps):
            if (row := getattr(step, of)) and row is not before:
                yield index, row, self.lists.change(before and before["id"], row["id"])
                before = row


def story(run: str) -> Story:
    with opened(paths.home()) as db:
        run_id = resolve(db, run)
        [about] = fetched(db, "SELECT run, framework FROM runs WHERE run_id = ?", run_id)
        tables = {name: fetched(db, query.format(run=_OF_RUN), run_id) for name, query in _QUERIES.items()}
        lists = Lists(run, (*tables["calls"], *tables["snapshots"]))
        named = {call[column] for call in tables["calls"] for column in ("reply_id", "options_id")}
        items = {found[0]: Item(*found[1:]) for found in items_of(db, lists.inserted() | named)}
    invocations = {row["invocation_id"]: Invocation(row) for row in tables.pop("invocations")}
    for name, rows in tables.items():
        for row in rows:
            invocations[row["invocation_id"]].parts[name].append(row)
    threads: dict[str | None, Thread] = {}
    for invocation in invocations.values():
        thread = threads.setdefault(invocation["thread_id"], Thread(invocation["thread_id"]))
        thread.invocations.append(invocation)
        thread.steps += _steps(invocation)
    return Story(about["run"], about["framework"], list(threads.values()), items, lists, tables["store"])


def _steps(invocation: Invocation) -> list[Step]:
    steps: list[Step] = []
    for row in sorted(
        (*invocation.parts["snapshots"], *invocation.parts["calls"]), key=lambda row: row["at"]
    ):
        if "purpose" not in row:
            steps.append(Step(invocation, row["at"], row))
        elif steps and not steps[-1].call:
            steps[-1].call = row
        else:
            steps.append(Step(invocation, row["at"], steps[-1].state if steps else None, row))
    return steps or [Step(invocation, invocation["started_at"])]
