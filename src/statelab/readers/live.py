"""Conversations that a framework is holding: LangGraph's threads and Agno's sessions."""

import sqlite3
import tempfile
from contextlib import closing
from copy import deepcopy
from pathlib import Path
from typing import Any

from statelab.conversation import Conversation
from statelab.errors import StatelabError
from statelab.readers.builder import Builder, at
from statelab.readers.chat import read_messages


def read_threads(source: Any, thread_id: str | None) -> list[Conversation]:
    """The current messages of one thread, or of all, of a checkpointer or of an agent that has one."""
    saver = getattr(source, "checkpointer", source)
    if not hasattr(saver, "get_tuple"):
        raise StatelabError("This agent has no checkpointer, so it holds no conversation.")
    threads = [thread_id] if thread_id is not None else _thread_ids(saver)
    found = []
    for thread in threads:
        with at(f"thread {thread!r}"):
            read_messages(out := Builder(), _thread_messages(saver, thread))
        found.append(out.conversation(str(thread)))
    return found


def _thread_ids(saver: Any) -> list[str]:
    if isinstance(getattr(saver, "conn", None), sqlite3.Connection):  # list() would load every checkpoint
        saver.setup()
        return [row[0] for row in saver.conn.execute("select distinct thread_id from checkpoints order by 1")]
    return sorted({saved.config["configurable"]["thread_id"] for saved in saver.list(None)}, key=str)


def _thread_messages(saver: Any, thread: str) -> list[Any]:
    """Loaded through a graph, because a checkpoint may hold only deltas, or a pointer to a transcript."""
    from functools import reduce
    from typing import Annotated, TypedDict

    from langgraph.channels import DeltaChannel
    from langgraph.graph import START, StateGraph, add_messages

    config: Any = {"configurable": {"thread_id": thread}}
    if (saved := saver.get_tuple(config)) is None:
        raise StatelabError("the checkpointer has no such thread.")
    if isinstance(whole := saved.checkpoint["channel_values"].get("messages"), list):
        return whole

    class State(TypedDict):
        messages: Annotated[list[Any], DeltaChannel(lambda old, writes: reduce(add_messages, writes, old))]

    graph = StateGraph(State).add_node("reader", lambda state: None).add_edge(START, "reader").compile(saver)
    return list(graph.get_state(config).values.get("messages", []))


def agno_messages(session: dict[str, Any], out: Builder) -> list[dict[str, Any]]:
    """A session's messages, once each, as Agno itself would give them as history."""
    from agno.session import AgentSession

    runs = [run for run in session["runs"] or () if not run.get("parent_run_id")]
    saved = sum(
        m.get("role") != "system" and not m.get("from_history") for r in runs for m in r.get("messages") or ()
    )
    # Agno takes only the runs that say whose they are, and an export may not.
    owned = [deepcopy(run) if "team_id" in run else {"agent_id": "agent", **deepcopy(run)} for run in runs]
    loaded = AgentSession.from_dict({"session_id": session["session_id"], "runs": owned})
    messages = [message.to_dict() for message in loaded.get_messages()] if loaded else []
    out.model = next((run["model"] for run in reversed(runs) if isinstance(run.get("model"), str)), None)
    if missing := saved - sum(message["role"] != "system" for message in messages):
        out.skipped["message of a run that did not complete"] += missing
    return messages


def read_sqlite(path: Path, thread_id: str | None) -> list[Conversation] | list[dict[str, Any]]:
    """LangGraph's threads or Agno's sessions. Both libraries write to what they open, so they get a copy."""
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

                safe = JsonPlusSerializer(
                    allowed_msgpack_modules=None
                )  # by default a file can name any class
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
            return [session.to_dict() for session in sessions]
        finally:
            agno.close()
