"""Converting LangChain's messages and a graph's state to stored items."""

import marshal
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages

from statelab.recording.item_cache import ItemCache
from statelab.recording.run_writer import StoredItem
from statelab.strategies.langchain_messages import to_openai


class LangChainItemCache(ItemCache):
    def messages(self, messages: Iterable[BaseMessage]) -> list[StoredItem]:
        cache, items = self._cache, []
        for message in messages:
            # The key is the value, not the object: a checkpointer returns new objects, and nodes change them.
            fields = message.__dict__
            content, extra = fields["content"], fields["additional_kwargs"]
            key: tuple[Any, ...] = fields["type"], content, fields["name"]
            calls = fields.get("tool_calls") or fields.get("invalid_tool_calls")
            # That short key is enough for plain text, which most messages are. This loop is the hot path.
            if extra or calls or type(content) is not str or key[0] not in ("human", "ai"):
                key = (
                    key[0],
                    content if type(content) is str else _hashable(content),
                    key[2],
                    fields.get("tool_call_id") or fields.get("role"),
                    _hashable((fields["tool_calls"], fields["invalid_tool_calls"])) if calls else None,
                    extra.get("lc_source"),
                    extra.get("reasoning_content"),
                )
            if (item := cache.get(key)) is None:
                is_summary = extra.get("lc_source") == "summarization"
                item = self._add(key, self.run.message(to_openai(message), is_summary))
            items.append(item)
        return items

    def state(self, state: Mapping[str, Any]) -> tuple[list[StoredItem], list[StoredItem]]:
        """The state's messages, and its other fields."""
        fields, messages = dict(state), []
        for name in sorted(fields, key=lambda name: name != "messages"):
            if found := _messages_in(name, fields[name]):
                messages = self.messages(found)
                del fields[name]
                break
        return messages, [item for name, value in fields.items() for item in self._field(name, value)]

    def _field(self, name: str, value: Any) -> list[StoredItem]:
        if name == "messages" and value == []:
            return []
        if isinstance(value, list) and value and all(isinstance(item, BaseMessage) for item in value):
            value = [to_openai(message) for message in value]
        return self.field(name, value)


def _hashable(value: Any) -> bytes | str:
    """A key for a nested value as it is now. marshal is several times quicker than repr."""
    try:
        return marshal.dumps(value, 2)  # later marshal versions also depend on which objects are shared
    except ValueError:  # not plain data
        return repr(value)


def _messages_in(name: str, value: Any) -> list[BaseMessage]:
    """The messages that a field holds, whatever it is called."""
    if not isinstance(value, list | tuple):
        return []
    if all(issubclass(kind, BaseMessage) for kind in set(map(type, value))):
        return list(value)
    try:  # a reducer such as operator.add leaves dicts and tuples as they came
        return convert_to_messages(value) if name == "messages" or all(map(_is_message, value)) else []
    except (ValueError, NotImplementedError):
        return []


def _is_message(value: Any) -> bool:
    match value:
        case BaseMessage() | {"role": str(), "content": _} | {"type": "human" | "ai" | "tool", "content": _}:
            return True
        case ["user" | "human" | "assistant" | "ai" | "system", str()]:
            return True
    return False
