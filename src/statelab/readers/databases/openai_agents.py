"""The sessions of the OpenAI Agents SDK: a row for each of the Responses API's items."""

import json
from collections.abc import Sequence

from statelab.conversation import Conversation
from statelab.errors import StatelabError
from statelab.readers.builder import Builder
from statelab.readers.chat import read_messages
from statelab.readers.databases.connections import Database
from statelab.readers.databases.store import Failures, ThreadRow, utc_time


def message_tables(db: Database) -> list[str]:
    """The table is `agent_messages`, unless its user named another."""
    return [name for name, columns in db.tables.items() if columns >= {"id", "session_id", "message_data"}]


class MessageTables:
    def __init__(self, db: Database, tables: list[str]) -> None:
        self._db, self._tables = db, tables

    def ids(self, only: str | None) -> list[str]:
        return self._db.distinct("session_id", self._tables, only)

    def listing(self) -> list[ThreadRow]:
        rows = []
        for table in self._tables:
            time = "max(created_at)" if "created_at" in self._db.tables[table] else "NULL"
            query = f"SELECT session_id, sum({self._db.json_size('message_data')}), {time} FROM {table} GROUP BY 1"
            rows += [
                ThreadRow(str(id_), stored_bytes=size, updated_at=utc_time(last))
                for id_, size, last in self._db.rows(query)
            ]
        return rows

    def read(self, ids: Sequence[str], name: str) -> list[Conversation]:
        found, failures = [], Failures(len(ids))
        for id_ in ids:
            with failures.of_thread(id_):
                found += [each for table in self._tables if (each := self._conversation(table, id_))]
        return failures.counted_in(found)

    def _conversation(self, table: str, id_: str) -> Conversation | None:
        query = f"SELECT id, message_data FROM {table} WHERE session_id = $1 ORDER BY id"
        if not (rows := self._db.rows(query, id_)):
            return None
        out = Builder()
        # AdvancedSQLiteSession keeps the items of all a session's branches in this one table.
        if self._db.has("message_structure", "session_id", "message_id", "branch_id"):
            query = "SELECT message_id FROM message_structure WHERE session_id = $1 AND branch_id = 'main'"
            if main := {message_id for (message_id,) in self._db.rows(query, id_)}:
                out.skipped.update("item of another branch" for row in rows if row[0] not in main)
                rows = [row for row in rows if row[0] in main]
        items = [data if isinstance(data, dict) else json.loads(data) for _, data in rows]
        if "__enc__" in items[0]:
            raise StatelabError(
                "the OpenAI Agents SDK encrypted it.",
                "Give load() the list that session.get_items() returns.",
            )
        read_messages(out, items)
        return out.conversation(id_)
