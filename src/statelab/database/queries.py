"""Reading the store."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import duckdb
import pandas as pd

from statelab import paths
from statelab.database.connection import Connection, opened
from statelab.database.deltas import Lists
from statelab.errors import StatelabError
from statelab.strategies.messages import Message


def sql(query: str, parameters: Sequence[Any] = ()) -> pd.DataFrame:
    """Run one read-only query on the store. `parameters` fill its `?` marks."""
    with opened(paths.home()) as db:
        try:
            if len(db.extract_statements(query)) != 1:
                raise StatelabError("sql() takes one query at a time.")
            db.execute("BEGIN TRANSACTION READ ONLY")
            result = db.execute(query, list(parameters))
            huge = [name for name, kind, *_ in result.description if str(kind) == "HUGEINT"]
            # sum() gives a 128-bit integer, which pandas would show as a float.
            return result.df().astype(dict.fromkeys(huge, "Int64"))
        except duckdb.Error as error:
            raise StatelabError(
                f"{error}\nThe store is read-only here; sql('show tables') lists it."
            ) from None


def runs() -> pd.DataFrame:
    """A row for each recorded run, newest first. A total is unknown if a gap in the recording affects it."""
    return sql(
        """
        SELECT r.run, name, framework, started_at,
               count(DISTINCT coalesce(thread_id, '')) FILTER (turn IS NOT NULL) AS threads,
               count(turn) AS turns,
               CASE WHEN count(calls) = count(turn) THEN coalesce(sum(calls), 0) END::BIGINT AS calls,
               CASE WHEN count(sent_tokens) = count(turn) THEN coalesce(sum(sent_tokens), 0) END::BIGINT
                   AS sent_tokens,
               run_id
        FROM runs r LEFT JOIN growth USING (run_id)
        GROUP BY r.run, name, framework, started_at, run_id ORDER BY started_at DESC
        """
    )


def resolve(db: Connection, run: str) -> str:
    """The id of a name's newest run. Drills' names are not chosen, so one under way elsewhere is passed over."""
    under_way = "framework = 'drill' AND run_id NOT IN (SELECT run_id FROM raw.drills)"
    known = db.execute(
        f"SELECT run_id, name FROM runs ORDER BY {under_way}, started_at DESC, run_id"
    ).fetchall()
    for run_id, name in known:
        if isinstance(run, str) and run in (name, run_id):
            return str(run_id)
    names = ", ".join(map(repr, list(dict.fromkeys(name for *_, name in known))[:12])) or "none yet"
    raise StatelabError(
        f"There is no run named {run!r} in {paths.home() / 'runs.duckdb'}. Its runs: {names}."
    )


def of_runs(query: str, names: Sequence[str]) -> pd.DataFrame:
    """A query's rows for each run in turn. The query's one `?` is the run's id."""
    if not names:
        raise StatelabError("Name at least one run. statelab.runs() lists them.")
    with opened(paths.home()) as db:
        return pd.concat([db.execute(query, [resolve(db, name)]).df() for name in names], ignore_index=True)


def growth(*runs: str) -> pd.DataFrame:
    """A row for each turn of the named runs: what was sent, held in state and stored."""
    return of_runs("SELECT * EXCLUDE (run_id) FROM growth WHERE run_id = ? ORDER BY thread_id, turn", runs)


def is_agents(call: dict[str, Any]) -> bool:
    """Whether a call is the conversation's own, and not a summarizer's or Agno's memory manager's."""
    return bool(call["purpose"] == "agent" and call["node"] != "memory manager")


def fetched(db: Connection, query: str, run_id: str) -> list[dict[str, Any]]:
    found = db.execute(query, [run_id])
    names = [column[0] for column in found.description]
    return [dict(zip(names, values, strict=True)) for values in found.fetchall()]


def items_of(db: Connection, ids: set[str]) -> list[tuple[str, str, int, str]]:
    """(id, kind, tokens, body as JSON) for each of these."""
    wanted = "SELECT unnest(from_json(?, '[\"VARCHAR\"]')) AS item_id"
    query = f"SELECT item_id, kind, tokens, body FROM raw.items SEMI JOIN ({wanted}) USING (item_id)"
    return db.execute(query, [json.dumps(list(ids))]).fetchall()


def replayed(run: str, table: str = "calls") -> Iterator[tuple[dict[str, Any], list[Message]]]:
    """Each row of `calls` or `snapshots`, with its messages rebuilt. Equal messages are one object."""
    key = f"{table[:-1]}_id"
    with opened(paths.home()) as db:
        query = f"SELECT v.*, {key} AS id, t.parent_id, t.ops FROM {table} v JOIN raw.{table} t USING ({key})"
        rows = fetched(db, f"{query} WHERE run_id = ? ORDER BY t.rowid", resolve(db, run))
        lists = Lists(run, rows)
        found = items_of(db, lists.inserted() | {row["reply_id"] for row in rows if row.get("reply_id")})
    bodies = {id_: json.loads(body) for id_, kind, _, body in found if kind != "field"}
    for row in rows:
        if "reply_id" in row:
            row["reply"] = bodies.get(row["reply_id"])
        yield row, [bodies[id_] for id_ in lists[row["id"]] if id_ in bodies]


def requests(run: str) -> pd.DataFrame:
    """A row for each model call: the `messages` that the model saw, those on the `wire`, and the `reply`."""
    columns = ["thread_id", "turn", "purpose", "tokens", "messages", "reply", "error", "call_id"]
    calls = sorted(replayed(run), key=lambda call: call[0]["started_at"])
    rows = [row | {"messages": messages, "wire": _wire(messages, row["held"])} for row, messages in calls]
    return pd.DataFrame(rows, columns=[*columns, "wire_tokens", "wire"])


def _wire(messages: list[Message], held: str | None) -> list[Message] | None:
    if held is None:
        return None
    wire = list(messages)
    for start, stop in reversed(json.loads(held)):
        del wire[start:stop]
    return wire
