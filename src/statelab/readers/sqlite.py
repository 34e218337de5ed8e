"""SQLite files that hold LangGraph's checkpoints or Agno's sessions."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from statelab.conversation import Conversation
from statelab.errors import StatelabError
from statelab.readers.checkpointers import read_threads
from statelab.readers.documents import conversations_in


def read_sqlite(path: Path, thread_id: str | None) -> list[Conversation]:
    """Both libraries write to what they open, so they get a copy."""
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(sqlite3.connect(copy := Path(folder, "copy.db"))) as db,
    ):
        try:
            with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as original:
                original.backup(db)
            tables = {name for (name,) in db.execute("select name from sqlite_master")}
            if {"checkpoints", "writes"} <= tables:
                from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
                from langgraph.checkpoint.sqlite import SqliteSaver

                # With the default serializer, a file could name any class to be imported.
                safe = JsonPlusSerializer(allowed_msgpack_modules=None)
                with closing(sqlite3.connect(copy, check_same_thread=False)) as shared:
                    return read_threads(SqliteSaver(shared, serde=safe), thread_id)
        except sqlite3.Error as error:
            raise StatelabError(f"this SQLite file cannot be read ({error}).") from None
        if "agno_sessions" not in tables:
            raise StatelabError("this SQLite file has neither LangGraph's checkpoints nor Agno's sessions.")
        from agno.db.sqlite import SqliteDb

        agno = SqliteDb(db_file=str(copy))
        try:
            sessions: Any = agno.get_sessions(sort_by="created_at", sort_order="asc")
            return conversations_in([session.to_dict() for session in sessions], path.stem)
        finally:
            agno.close()
