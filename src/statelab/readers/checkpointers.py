"""The threads that a LangGraph checkpointer holds."""

import sqlite3
from typing import Any

from statelab.conversation import Conversation
from statelab.errors import StatelabError
from statelab.readers.builder import Builder, located
from statelab.readers.chat import read_messages


def read_threads(source: Any, thread_id: str | None) -> list[Conversation]:
    """The current messages of one thread, or of all, of a checkpointer or of an agent that has one."""
    saver = getattr(source, "checkpointer", source)
    if not hasattr(saver, "get_tuple"):
        raise StatelabError("This agent has no checkpointer, so it holds no conversation.")
    threads = [thread_id] if thread_id is not None else _thread_ids(saver)
    found = []
    for thread in threads:
        with located(f"thread {thread!r}"):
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
