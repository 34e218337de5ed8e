"""A request to Bedrock's Converse API, its response, or both: in one object, or in a line of an invocation log."""

from typing import Any

from statelab.conversation import Conversation
from statelab.readers.chat import read_messages
from statelab.readers.labels import builder_for, labelled
from statelab.readers.lists import read_list


def recognises(entry: dict[str, Any]) -> bool:
    match entry:
        case (
            {"output": {"message": dict()}}
            | {"messages": list(), "toolConfig": dict()}
            | {"input": {"inputBodyJson": {"messages": list()}}}
        ):
            return True
    return False


def read(entry: dict[str, Any], name: str) -> Conversation:
    match entry:
        case {"input": {"inputBodyJson": request}}:
            entry = entry | request | ((entry.get("output") or {}).get("outputBodyJson") or {})
    out = builder_for(entry)
    read_list(out, entry.get("messages") or [])
    match entry:
        case {"output": {"message": reply}} | ({"role": "assistant"} as reply):  # the second is InvokeModel's
            start = len(out.messages)
            read_messages(out, [reply])
            out.read_details(entry, start)
    tools = (entry.get("toolConfig") or entry).get("tools") or []
    return labelled(
        out, entry | {"tools": [tool for tool in tools if "cachePoint" not in tool] or None}, name
    )
