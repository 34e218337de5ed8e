"""Agno's sessions, from the tables of SQLite or Postgres, or through the methods of one of Agno's dbs."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from inspect import iscoroutinefunction
from pathlib import Path
from typing import Any

from statelab.conversation import Conversation
from statelab.database.secrets import Redactor
from statelab.errors import StatelabError
from statelab.readers.databases import connections
from statelab.readers.databases.agno_history import SESSION_COLUMNS
from statelab.readers.databases.connections import Database, wait_for
from statelab.readers.databases.store import Failures, Store, ThreadRow, utc_time
from statelab.readers.formats import agno
from statelab.readers.formats.agno import Fields

_JSON_COLUMNS = (
    *SESSION_COLUMNS,
    "runs",
    "memory",
)  # Agno 2 has a session's runs in `runs`, and Agno 1 in `memory`


def session_tables(db: Database) -> dict[str, list[str]]:
    """Each table of sessions, with the tables that may hold its runs. Users name both, so we go by the columns."""
    runs = [name for name, columns in db.tables.items() if columns >= {"run_id", "session_id", "run_data"}]
    usual = {
        name: name.replace('"agno_sessions"', '"agno"')[:-1] + '_runs"'
        for name, columns in db.tables.items()
        if _holds_sessions(columns)
    }
    others = [name for name in runs if name not in usual.values()]
    return {
        name: [] if "memory" in db.tables[name] else [own] if own in runs else others
        for name, own in usual.items()
    }


def _holds_sessions(columns: set[str]) -> bool:
    is_agno_1 = "memory" in columns and columns & {"agent_id", "team_id", "workflow_id"}
    is_later = "session_type" in columns and columns & {"session_data", "runs"}
    return "session_id" in columns and "run_id" not in columns and bool(is_agno_1 or is_later)


@contextmanager
def store_of(source: Any) -> Iterator[Store]:
    """The source is one of Agno's dbs, or an agent, a team or a workflow that has one."""
    if (db := source if hasattr(source, "get_sessions") else source.db) is None:
        raise StatelabError("this agent has no db, so it has saved no session.")
    url = getattr(getattr(db, "db_engine", None), "url", None)
    backend = url and url.get_backend_name()
    # An async engine's connections belong to its user's event loop, so we make our own.
    if url and iscoroutinefunction(db.get_sessions) and backend in ("sqlite", "postgresql"):
        if backend == "sqlite" and not Path(url.database or "").is_file():
            raise StatelabError("it has no file yet, so it has saved no session.")
        connection = (
            connections.sqlite_file(Path(url.database))
            if backend == "sqlite"
            else connections.postgres_url(url.render_as_string(hide_password=False))
        )
        with connection as database:
            schema = getattr(db, "db_schema", None)
            own = [f'{prefix}"{db.session_table_name}"' for prefix in (f"{schema}.", f'"{schema}".', "")]
            tables = session_tables(database)
            yield SessionTables(
                database, {name: tables[name] for name in [n for n in own if n in tables][:1]}
            )
    else:
        yield _AnyDb(db)


class _Sessions:
    def sessions(self, id_: str) -> list[Fields]:
        raise NotImplementedError

    def read(self, ids: Sequence[str], name: str) -> list[Conversation]:
        found: list[Conversation] = []
        failures = Failures(len(ids))
        for id_ in ids:
            with failures.of_thread(id_):
                found += [agno.read(session, id_) for session in self.sessions(id_)]
        return failures.counted_in(found)


class SessionTables(_Sessions):
    def __init__(self, db: Database, tables: dict[str, list[str]]) -> None:
        self._db, self._tables = db, tables

    def ids(self, only: str | None) -> list[str]:
        return self._db.distinct("session_id", self._tables, only)

    def listing(self) -> list[ThreadRow]:
        db, rows = self._db, []
        for table, runs_tables in self._tables.items():
            turns, sizes = Counter[str](), Counter[str]()
            for runs in runs_tables:
                query = f"""SELECT session_id, count(*) - count(parent_run_id), sum({db.json_size("run_data")})
                    FROM {runs} GROUP BY 1"""
                for id_, count, size in db.rows(query):
                    turns[id_] += count
                    sizes[id_] += size
            columns = db.tables[table]
            size = " + ".join([db.json_size(name) for name in _JSON_COLUMNS if name in columns] or ["0"])
            time = "coalesce(updated_at, created_at)" if columns >= {"updated_at", "created_at"} else "NULL"
            rows += [
                ThreadRow(
                    str(id_),
                    turns=None if columns & {"runs", "memory"} else turns[id_],
                    stored_bytes=own + sizes[id_],
                    updated_at=utc_time(last),
                )
                for id_, own, last in db.rows(f"SELECT session_id, {size}, {time} FROM {table}")
            ]
        return rows

    def sessions(self, id_: str) -> list[Fields]:
        db, found = self._db, []
        for table, runs_tables in self._tables.items():
            columns = [name for name in ("session_id", "user_id", *_JSON_COLUMNS) if name in db.tables[table]]
            for row in db.rows(f"SELECT {', '.join(columns)} FROM {table} WHERE session_id = $1", id_):
                values = zip(columns, row, strict=True)
                session = {name: _parsed(value) if name in _JSON_COLUMNS else value for name, value in values}
                query = "SELECT run_data FROM {} WHERE session_id = $1 ORDER BY run_index, created_at, run_id"
                runs = [
                    _parsed(run) for name in runs_tables for (run,) in db.rows(query.replace("{}", name), id_)
                ]
                # A session that Agno 2 began may have a run in both places. The table's is the newer.
                both = [*(session.get("runs") or ()), *runs]
                by_id = {run.get("run_id") or at: run for at, run in enumerate(both)}
                found.append(session | {"runs": list(by_id.values())})
        return found


def _parsed(value: Any) -> Any:
    """In SQLite, Agno 2 encodes its JSON twice."""
    while isinstance(value, str | bytes):
        value = json.loads(value)
    return value


class _AnyDb(_Sessions):
    def __init__(self, db: Any) -> None:
        self._db = db

    def _ask(self, method: Any, **arguments: Any) -> Any:
        ask = partial(method, deserialize=False, **arguments)
        try:
            return wait_for(ask) if iscoroutinefunction(method) else ask()
        except Exception as error:  # it is another library's, and may raise anything
            cause = Redactor().text(str(error).partition("\n")[0])
            raise StatelabError(f"it cannot be read ({type(error).__name__}: {cause}).") from None

    def ids(self, only: str | None) -> list[str]:
        if only is not None:
            return [only] if self.sessions(only) else []
        return sorted(str(row.thread_id) for row in self.listing())

    def listing(self) -> list[ThreadRow]:
        sessions, _ = self._ask(self._db.get_sessions, include_runs=False)
        return [
            ThreadRow(
                each["session_id"], updated_at=utc_time(each.get("updated_at") or each.get("created_at"))
            )
            for each in sessions
        ]

    def sessions(self, id_: str) -> list[Fields]:
        session = self._ask(self._db.get_session, session_id=id_, session_type=None)
        return [dict(session)] if session else []
