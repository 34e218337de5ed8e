"""LibreChat's export: a list of messages that name their parents, or a tree with replies in `children`."""

from typing import Any

from statelab.conversation import Conversation
from statelab.readers.chat import read_messages
from statelab.readers.labels import builder_for, labelled
from statelab.readers.order import branch_to, last_branch
from statelab.readers.usage import time_in


def recognises(entry: dict[str, Any]) -> bool:
    match entry.get("messagesTree") or entry.get("messages"):
        case [{"isCreatedByUser": _}, *_] | {"isCreatedByUser": _}:
            return True
    return False


def read(entry: dict[str, Any], name: str) -> Conversation:
    """The branch that ends in the newest message is read."""
    options = entry.get("options") or {}
    out = builder_for({"system": options.get("promptPrefix")})
    roots = entry.get("messagesTree") or entry["messages"]
    items, parents = _flattened(roots if isinstance(roots, list) else [roots])
    if any(parent is not None for parent in parents.values()):
        leaves = parents.keys() - parents.values()
        branch = branch_to(max(leaves, key=lambda at: (time_in(items[at]) or 0, at)), parents)
    else:
        if all(map(time_in, items)):
            items.sort(key=lambda item: time_in(item) or 0)
        ids, named = ([item.get(key) for item in items] for key in ("messageId", "parentMessageId"))
        branch = last_branch(ids, named) or list(parents)
    read_messages(out, [items[at] for at in branch])
    out.skipped.update(["message on another branch"] * (len(items) - len(branch)))
    return labelled(out, {"model": options.get("model")}, name)


def _flattened(roots: list[Any]) -> tuple[list[dict[str, Any]], dict[int, int | None]]:
    """The messages, each before its replies, and the place of each one's parent."""
    items: list[dict[str, Any]] = []
    parents: dict[int, int | None] = {}
    waiting: list[tuple[Any, int | None]] = [(root, None) for root in reversed(roots)]
    while waiting:
        item, parents[len(items)] = waiting.pop()
        waiting += [(child, len(items)) for child in reversed(item.get("children") or ())]
        items.append({key: value for key, value in item.items() if key != "children"})
    return items, parents
