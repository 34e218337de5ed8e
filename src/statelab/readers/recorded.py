"""Reading a recorded run from the database."""

import json
from bisect import bisect_right
from collections import defaultdict
from datetime import datetime
from typing import Any

from statelab import paths
from statelab.conversation import Usage
from statelab.database.connection import Connection, opened
from statelab.database.deltas import Lists
from statelab.database.queries import resolve
from statelab.database.secrets import REDACTED
from statelab.run.model import (
    Call,
    Checkpoint,
    Contents,
    Gap,
    Invocation,
    Item,
    Run,
    State,
    Step,
    StoreOp,
    Thread,
    ToolRun,
)

Row = dict[str, Any]
Event = tuple[datetime, State | Call | ToolRun]

# What each recorder can see. Any other, such as the endpoint's, sees only the requests.
_CONTENTS = {
    "langgraph": Contents(requests=True, states=True, every_state=True, stored_bytes=True, context=True),
    "agno": Contents(requests=True, states=True, stored_bytes=True, context=True, user_added_to_context=True),
}
_OF_RUN = "invocation_id IN (SELECT invocation_id FROM raw.invocations WHERE run_id = ?)"
_QUERIES = {
    "run": "SELECT run, framework FROM runs WHERE run_id = ?",
    "invocations": "SELECT * FROM invocations WHERE run_id = ? ORDER BY started_at, invocation_id",
    "calls": f"SELECT call_id AS id, * FROM raw.calls WHERE {_OF_RUN} ORDER BY started_at",
    "states": f"SELECT snapshot_id AS id, * FROM raw.snapshots WHERE {_OF_RUN} ORDER BY rowid",
    "tools": f"""SELECT invocation_id, tool_call_id, name, arguments, min(started_at) AS first_at
        FROM (SELECT * FROM raw.tool_starts UNION ALL BY NAME SELECT * FROM raw.tool_calls)
        WHERE {_OF_RUN} GROUP BY ALL ORDER BY first_at""",
    "store": "SELECT * FROM store_ops WHERE run_id = ? ORDER BY happened_at",
    "checkpoints": f"""SELECT invocation_id, checkpoint_id, parent_id FROM raw.saves
        WHERE {_OF_RUN} AND kind = 'checkpoint' AND namespace = '' ORDER BY checkpoint_id""",
    "gaps": f"SELECT * FROM raw.gaps WHERE {_OF_RUN} ORDER BY happened_at",
    "bytes": """SELECT invocation_id, if(namespace <> '', agent, '') AS namespace, sum(bytes) AS bytes
        FROM saves WHERE run_id = ? GROUP BY 1, 2""",
}


def read_run(name: str) -> Run:
    with opened(paths.home()) as db:
        run_id = resolve(db, name)
        tables = {table: _rows(db, query, run_id) for table, query in _QUERIES.items()}
        lists = Lists(name, (*tables["calls"], *tables["states"]))
        named = {call[column] for call in tables["calls"] for column in ("reply_id", "options_id")}
        items = _items(db, lists.inserted() | named)
    invocations = {row["invocation_id"]: _invocation(row) for row in tables["invocations"]}
    events: dict[str, list[Event]] = defaultdict(list)
    for row in tables["states"]:
        state = State(row["id"], row["messages"], row["state_tokens"], row["next_node"])
        invocations[row["invocation_id"]].states.append(state)
        events[row["invocation_id"]].append((row["taken_at"], state))
    for row in tables["calls"]:
        invocations[row["invocation_id"]].calls.append(call := _call(row))
        events[row["invocation_id"]].append((row["started_at"], call))
    for row in tables["tools"]:
        tool = ToolRun(row["tool_call_id"], row["name"], _json(row["arguments"]))
        invocations[row["invocation_id"]].tools.append(tool)
        events[row["invocation_id"]].append((row["first_at"], tool))
    store_ops = []
    for row in tables["store"]:
        op = StoreOp(row["op"], tuple(_json(row["namespace"])), row["key"], _json(row["value"]))
        invocations[row["invocation_id"]].store_ops.append(op)
        store_ops.append((invocations[row["invocation_id"]], op))
    for row in tables["checkpoints"]:
        invocations[row["invocation_id"]].checkpoints.append(
            Checkpoint(row["checkpoint_id"], row["parent_id"])
        )
    for row in tables["gaps"]:
        invocations[row["invocation_id"]].gaps.append(Gap(row["missing"], row["why"]))
    for row in tables["bytes"]:
        invocations[row["invocation_id"]].bytes_by_namespace[row["namespace"]] += row["bytes"]

    threads: dict[str | None, Thread] = {}
    store_times = [row["happened_at"] for row in tables["store"]]
    for row in tables["invocations"]:
        thread = threads.setdefault(row["thread_id"], Thread(row["thread_id"]))
        thread.invocations.append(invocation := invocations[row["invocation_id"]])
        _add_steps(thread, invocation, events[row["invocation_id"]], store_times)
    [about] = tables["run"]
    has = _CONTENTS.get(about["framework"], Contents(requests=True))
    return Run(about["run"], has, list(threads.values()), items, lists, store_ops, about["framework"])


def _rows(db: Connection, query: str, run_id: str) -> list[Row]:
    found = db.execute(query, [run_id])
    names = [column[0] for column in found.description]
    return [dict(zip(names, values, strict=True)) for values in found.fetchall()]


def _items(db: Connection, ids: set[str]) -> dict[str, Item]:
    wanted = "SELECT unnest(from_json(?, '[\"VARCHAR\"]')) AS item_id"  # far quicker than a list parameter
    query = f"SELECT item_id, kind, tokens, body FROM raw.items SEMI JOIN ({wanted}) USING (item_id)"
    return {id_: Item(*columns) for id_, *columns in db.execute(query, [json.dumps(list(ids))]).fetchall()}


def _json(text: str | None) -> Any:
    return None if text is None else json.loads(text)


def _invocation(row: Row) -> Invocation:
    plain = ("turn", "kind", "status", "error", "user_id", "checkpointed", "started_at", "duration_ms")
    config, secrets = _json(row["config"]), _json(row["saved_secrets"])
    if secrets is None:  # format 1 did not list them
        given = (config or {}).get("configurable") or {}
        secrets = [name for name, value in given.items() if value == REDACTED]
    return Invocation(
        **{column: row[column] for column in plain},
        config=config,
        context=_json(row["context"]),
        waiting=_json(row["waiting"]),
        saved_secrets=secrets,
    )


def _call(row: Row) -> Call:
    plain = (
        "reply_id",
        "options_id",
        "purpose",
        "node",
        "model",
        "error",
        "api",
        "wire_tokens",
        "started_at",
    )
    usage = Usage(row["provider_input_tokens"], row["provider_cached_tokens"], row["provider_output_tokens"])
    return Call(
        row["id"],
        row["messages"],
        row["tokens"],
        usage=usage if usage.input else None,
        held=_json(row["held"]),
        **{column: row[column] for column in plain},
    )


def _add_steps(
    thread: Thread, invocation: Invocation, events: list[Event], store_times: list[datetime]
) -> None:
    step = None
    for time, event in sorted(events, key=lambda pair: pair[0]):
        if not isinstance(event, ToolRun):
            step = thread.add_step(invocation, event)
            step.store_ops_done = bisect_right(store_times, time)
        elif step:
            step.tools += (event,)
    if not step:
        assert invocation.started_at
        thread.steps.append(Step(invocation, store_ops_done=bisect_right(store_times, invocation.started_at)))
