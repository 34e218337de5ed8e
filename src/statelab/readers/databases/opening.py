"""Opening a source that holds many threads: a SQLite file, a Postgres URL, a checkpointer or an Agno db."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from statelab.errors import StatelabError
from statelab.readers.databases import agno_sessions, connections, openai_agents
from statelab.readers.databases.checkpoint_tables import CheckpointTables, has_checkpoints
from statelab.readers.databases.connections import Database, is_postgres_url
from statelab.readers.databases.store import Store


class Names(NamedTuple):
    label: str  # in errors and warnings
    name: str  # of the run


def _is_langgraphs(source: Any) -> bool:
    return hasattr(source, "checkpointer") or hasattr(source, "get_tuple")


def is_database(source: Any) -> bool:
    """A SQLite file is not counted here: it is found by its content, as any other file is."""
    is_agnos = hasattr(source, "get_sessions") or (hasattr(source, "db") and hasattr(source, "get_session"))
    return is_postgres_url(source) or _is_langgraphs(source) or is_agnos


def names_of(source: Any) -> Names:
    if is_postgres_url(source):
        return Names(name := connections.postgres_name(source), name)
    return (
        Names("The checkpointer", "checkpoints") if _is_langgraphs(source) else Names("Agno's db", "sessions")
    )


@contextmanager
def opened(source: Any) -> Iterator[list[Store]]:
    """A store for each framework that keeps threads in the source."""
    if isinstance(source, Path):
        with connections.sqlite_file(source) as db:
            yield _stores_in(db)
    elif is_postgres_url(source):
        with connections.postgres_url(source) as db:
            yield _stores_in(db)
    elif _is_langgraphs(source):
        from statelab.readers.databases.checkpointers import (
            checkpointer_stores,
        )  # LangGraph is slow to import

        with checkpointer_stores(source) as stores:
            yield stores
    else:
        with agno_sessions.store_of(source) as store:
            yield [store]


def _stores_in(db: Database) -> list[Store]:
    stores: list[Store] = []
    if has_checkpoints(db):
        stores.append(CheckpointTables(db))
    if tables := agno_sessions.session_tables(db):
        stores.append(agno_sessions.SessionTables(db, tables))
    if names := openai_agents.message_tables(db):
        stores.append(openai_agents.MessageTables(db, names))
    if stores:
        return stores
    fix = f"Its tables: {', '.join(list(db.tables)[:12]) or 'none'}."
    if db.has("checkpoints", "thread_id"):
        fix = "Its table of checkpoints is not a usual one, so give the checkpointer itself."
    elif db.is_postgres:
        fix += " For checkpoints in another schema, add ?options=-csearch_path%3DSCHEMA to the URL."
    raise StatelabError(
        "this database has neither LangGraph's checkpoints nor the sessions of Agno or the OpenAI Agents SDK.",
        fix,
    )
