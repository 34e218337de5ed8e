"""A page of messages from one of OpenAI's list() methods, which by default give the newest first."""

from typing import Any

from statelab.conversation import Conversation
from statelab.errors import StatelabError
from statelab.readers.builder import Builder
from statelab.readers.chat import is_message, read_messages
from statelab.readers.order import by_time, direction, oddness
from statelab.readers.usage import time_in


def recognises(entry: dict[str, Any]) -> bool:
    is_page = entry.get("object") == "list" or "has_more" in entry or "last_id" in entry
    return is_page and isinstance(entry.get("data"), list) and any(map(is_message, entry["data"]))


def joined(values: list[Any]) -> dict[str, Any] | None:
    """One page, if these are the pages of one list, or the items of a page that start with a reply."""
    if not (values and all(isinstance(value, dict) for value in values)):
        return None
    if all(map(recognises, values)) and all(page.get("has_more") for page in values[:-1]):
        return {**values[-1], "data": [item for page in values for item in page["data"]]}
    are_listed = all(item.keys() >= {"id", "type"} for item in values) and values[-1].get("status")
    if are_listed and values[0].get("role") != "user" and values[-1].get("role") == "user":
        return {"object": "list", "data": values} if oddness(values[::-1]) < oddness(values) else None
    return None


def read(entry: dict[str, Any], name: str) -> Conversation:
    out, items = Builder(is_strict=True), entry["data"]
    times = [time for item in items if (time := time_in(item)) is not None]
    if len(times) == len(items) and direction(times) != 0:
        order = by_time(list(range(len(items))), times, lambda places: oddness([items[at] for at in places]))
        items = [items[at] for at in order]
    elif len(items) > 1:
        read_messages(Builder(is_strict=True), items)  # so that a bad item is the error, if there is one
        forward, backward = oddness(items), oddness(items[::-1])
        if forward == backward:
            raise StatelabError(
                "this page of items does not show whether the newest or the oldest is first.",
                'List them with order="asc", and save only the list that is in "data".',
            )
        items = items if forward < backward else items[::-1]
    read_messages(out, items)
    if entry.get("has_more"):
        out.skipped["further page of items"] += 1
    return out.conversation(name)
