"""Claude's export. Its messages may be in any order, and include those that the user edited or asked for again."""

from typing import Any

from statelab.conversation import Conversation
from statelab.readers.builder import located
from statelab.readers.chat import read_message
from statelab.readers.dates import readings
from statelab.readers.labels import builder_for, labelled
from statelab.readers.order import by_time, last_branch, oddness


def recognises(entry: dict[str, Any]) -> bool:
    return isinstance(entry.get("chat_messages"), list)


def read(entry: dict[str, Any], name: str) -> Conversation:
    out, items = builder_for(entry), entry["chat_messages"]
    order = list(range(len(items)))
    for times in readings([item.get("created_at") for item in items])[:1]:
        order = by_time(order, times, lambda places: oddness([items[at] for at in places]))
    ids, parents = ([items[at].get(key) for at in order] for key in ("uuid", "parent_message_uuid"))
    branch = last_branch(ids, parents, entry.get("current_leaf_message_uuid"))
    if branch is None:  # older exports name no parents. Of two replies in a row, the second is a retry.
        senders = [items[at].get("sender") for at in order]
        branch = [at for at in range(len(order)) if senders[at : at + 2] != ["assistant", "assistant"]]
    for at in map(order.__getitem__, branch):
        try:
            read_message(out, items[at])
        except Exception:
            with located(f"message {at + 1}"):
                raise
    out.skipped.update(["message on another branch"] * (len(items) - len(branch)))
    return labelled(out, entry, name)
