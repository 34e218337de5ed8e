"""A request to OpenAI's Responses API, its response, or both in one object."""

from typing import Any

from statelab.conversation import Conversation
from statelab.readers.chat import read_messages
from statelab.readers.labels import builder_for, labelled


def recognises(entry: dict[str, Any]) -> bool:
    if "instruction" in entry:  # Alpaca's rows have an input and an output too
        return False
    return isinstance(entry.get("input"), str | list) or isinstance(entry.get("output"), list)


def read(entry: dict[str, Any], name: str) -> Conversation:
    out = builder_for(entry)
    read_messages(out, [*_items(entry.get("input"), "user"), *_items(entry.get("output"), "assistant")])
    if entry.get("previous_response_id"):
        out.skipped["earlier history held by the provider"] += 1
    if entry.get("output"):
        out.read_details(entry)
    return labelled(out, entry, name)


def _items(value: Any, role: str) -> list[Any]:
    return [{"role": role, "content": value}] if isinstance(value, str) else list(value or ())
