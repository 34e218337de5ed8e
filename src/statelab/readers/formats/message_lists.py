"""An object with a list of messages: a Chat Completions request, a LangGraph state, ShareGPT, tau-bench..."""

from typing import Any

from statelab.conversation import Conversation
from statelab.readers.chat import is_message, role_of
from statelab.readers.columns import columns_in
from statelab.readers.labels import builder_for, labelled
from statelab.readers.lists import read_list


def _messages_in(entry: dict[str, Any]) -> list[Any] | None:
    for key in ("traj", "messages", "conversations", "conversation"):
        if isinstance(items := entry.get(key), list):
            return items
    match entry:
        case {"values": {"messages": list(items)}}:
            return items
    lists = map(entry.get, columns_in(tuple(entry)).get("messages", ()))  # such as "history" or "mensajes"
    return next((each for each in lists if isinstance(each, list) and any(map(is_message, each))), None)


def recognises(entry: dict[str, Any]) -> bool:
    return _messages_in(entry) is not None


def read(entry: dict[str, Any], name: str) -> Conversation:
    out, replies = builder_for(entry), [choice["message"] for choice in entry.get("choices", ())[:1]]
    items = _messages_in(entry) or []
    if not replies and (reply := entry.get("response") or entry.get("completion")) and items:
        is_new = role_of(items[-1]) != "assistant" and (isinstance(reply, str) or is_message(reply))
        replies = [{"role": "assistant", "content": reply} if isinstance(reply, str) else reply] * is_new
    read_list(out, [*items, *replies])
    if replies or entry.get("output"):  # a response, whose usage is that of its last reply
        out.read_details(entry)
    if "traj" in entry and "task_id" in entry:
        name = f"task-{entry['task_id']}-trial-{entry.get('trial', 0)}"
    return labelled(out, entry, name)
